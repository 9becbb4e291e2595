"""The Locust process. Importing Locust patches the standard library, so nothing else imports this."""
