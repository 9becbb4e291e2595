# Mosquitto takes passwords only from a file of hashes.
set -eu
umask 077
passwords=/mosquitto/data/passwords
rm -f "$passwords"
printf 'indoubt:%s\n' "$MQTT_PASSWORD" > "$passwords"
mosquitto_passwd -U "$passwords"
chown -R mosquitto:mosquitto /mosquitto/data
exec mosquitto -c /indoubt/mosquitto.conf
