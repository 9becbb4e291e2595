"""Django's settings for a plain Oscar shop. This file is all that the example adds to Oscar."""

import os

import oscar
from oscar.defaults import *  # noqa: F403

DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "HOST": os.environ["INDOUBT_STORE_SHOP_HOST"],
        "PORT": os.environ["INDOUBT_STORE_SHOP_PORT"],
        "NAME": os.environ["INDOUBT_STORE_SHOP_DATABASE"],
        "USER": os.environ["INDOUBT_STORE_SHOP_USER"],
        "PASSWORD": os.environ["INDOUBT_STORE_SHOP_PASSWORD"],
        # Off is Django's default. Oscar's guide to getting started turns it on.
        "ATOMIC_REQUESTS": os.environ.get("ATOMIC_REQUESTS") == "true",
    }
}

SECRET_KEY = "only for this example"
ALLOWED_HOSTS = ["127.0.0.1"]
SITE_ID = 1
STATIC_URL = "/static/"
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
INSTALLED_APPS = [*oscar.INSTALLED_APPS, "sorl.thumbnail"]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "oscar.apps.basket.middleware.BasketMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "oscar.apps.checkout.context_processors.checkout",
                "oscar.core.context_processors.metadata",
            ]
        },
    }
]
EMAIL_BACKEND = "django.core.mail.backends.dummy.EmailBackend"
HAYSTACK_CONNECTIONS = {"default": {"ENGINE": "haystack.backends.simple_backend.SimpleEngine"}}
THUMBNAIL_DUMMY = True  # the shop has no pictures
OSCAR_ALLOW_ANON_CHECKOUT = True
ROOT_URLCONF = __name__


def __getattr__(name):
    """Oscar's own URLs, which can be asked for only once Django has loaded it."""
    if name != "urlpatterns":
        raise AttributeError(name)
    from django.apps import apps

    return apps.get_app_config("oscar").urls[0]
