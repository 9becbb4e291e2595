#!/bin/sh
# Installs the programs that some tests run, where it can. The tests that lack one are skipped, by name.
PATH=$PATH:/usr/sbin
missing=
for pair in chromium:chromium git:git ip:iproute2 pgbouncer:pgbouncer; do
    command -v "${pair%:*}" >/dev/null || missing="$missing ${pair#*:}"
done
[ -n "$missing" ] || exit 0

if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    export DEBIAN_FRONTEND=noninteractive
    apt-get update -qq && apt-get install -y -qq --no-install-recommends $missing && exit 0
fi
case $missing in *chromium*)
    "$1" -m playwright install --only-shell chromium >/dev/null 2>&1 && missing=${missing# chromium}
esac
[ -z "$missing" ] || echo "Could not install:$missing. On Debian: sudo apt-get install$missing"
