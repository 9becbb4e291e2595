"""RabbitMQ, as the broker of a user's service."""
