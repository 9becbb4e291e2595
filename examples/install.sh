#!/bin/sh
# Installs what one example needs. Usage: install.sh PYTHON EXAMPLE, where PYTHON has indoubt.
set -eu
python=$(cd "$(dirname "$1")" && pwd)/$(basename "$1")
cd "$(dirname "$0")/$2"

debian() {
    if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
        echo "This example needs more programs. On Debian: sudo apt-get install $*" >&2
        exit 1
    fi
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

case $2 in
bitronix)
    command -v javac >/dev/null || debian default-jdk-headless
    mkdir -p build
    for jar in btm slf4j-api slf4j-simple geronimo-jta-1.2-spec postgresql mariadb-java-client gson; do
        [ -e /usr/share/java/$jar.jar ] || debian libbtm-java libslf4j-java libgeronimo-jta-1.2-spec-java \
            libpostgresql-jdbc-java libmariadb-java libgoogle-gson-java
        ln -sf /usr/share/java/$jar.jar build/
    done
    javac -cp 'build/*' -d build Payments.java
    ;;
node)
    command -v npm >/dev/null || debian nodejs npm
    npm install --silent --no-package-lock --no-audit --no-fund
    ;;
celery | oscar)
    "$python" -m venv build/venv
    build/venv/bin/pip install --quiet --requirement requirements.txt
    ;;
temporal)
    [ -e build/server/bin/temporal ] || "$python" -m harness.engines.download conda-forge temporalio-cli "$PWD/build/server"
    "$python" -m venv build/venv
    build/venv/bin/pip install --quiet --requirement requirements.txt
    ;;
esac
