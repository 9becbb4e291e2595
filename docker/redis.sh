# The password goes into a file, so that it is on no command line.
set -eu
umask 077
hash=$(printf %s "$REDIS_PASSWORD" | sha256sum | cut -d ' ' -f 1)
{ cat /indoubt/redis.conf; echo "user default on #$hash ~* &* +@all"; } > /data/redis.conf
chown redis:redis /data/redis.conf
exec docker-entrypoint.sh redis-server /data/redis.conf
