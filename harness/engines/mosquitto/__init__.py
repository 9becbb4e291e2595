"""Mosquitto, the MQTT broker."""
