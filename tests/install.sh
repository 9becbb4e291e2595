#!/bin/sh
# Unpacks the programs that some tests run, and the libraries that they lack, into the Python environment
# of $1. Nothing is installed on the machine, so no service is enabled. A test that lacks one is skipped.
set -u
folder=$("$1" -c 'import sys; print(sys.prefix)')/programs
PATH=$PATH:/usr/sbin:$folder/bin
root=$folder/root

apt() {
    apt-get -qq -o Dir::State::lists="$folder/apt/lists" -o Dir::Cache="$folder/apt" \
        -o Debug::NoLocking=true -o APT::Sandbox::User="$(id -un)" "$@"
}

# Given a program's name, its place in its package, and the packages to unpack.
unpack() {
    name=$1 place=$2
    shift 2
    command -v "$name" >/dev/null && return
    command -v apt-get >/dev/null || return
    mkdir -p "$folder/bin" "$folder/apt/lists/partial" "$folder/apt/archives/partial"
    apt update && apt install --yes --reinstall --download-only --no-install-recommends "$@" || return
    for archive in "$folder"/apt/archives/*.deb; do
        dpkg-deb --extract "$archive" "$root" && rm "$archive" || return
    done
    libraries=$(find "$root" -name 'lib*.so*' -exec dirname {} + | sort -u | paste -s -d :)
    echo "<fontconfig><dir>/usr/share/fonts</dir><dir>$root/usr/share/fonts</dir></fontconfig>" >"$root/fonts.conf"
    cat >"$folder/bin/$name" <<END
#!/bin/sh
LD_LIBRARY_PATH='$libraries' FONTCONFIG_FILE='$root/fonts.conf' exec '$root/$place' "\$@"
END
    chmod +x "$folder/bin/$name"
}

unpack pgbouncer usr/sbin/pgbouncer pgbouncer || echo "Could not unpack pgbouncer."
unpack git usr/bin/git git || echo "Could not unpack git."
shell=chromium-headless-shell
unpack $shell usr/lib/chromium/$shell $shell chromium-common fonts-dejavu-core ||
    "$1" -m playwright install --only-shell chromium || echo "Could not unpack Chromium."
