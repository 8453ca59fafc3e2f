# Sourced by the other scripts: finds the checkout, and installs what is missing.
root=$(CDPATH= cd "$(dirname "$0")/.." && pwd)
venv="$root/.venv"
PATH="$PATH:/usr/sbin:/sbin"

# usage: need PROGRAM DEBIAN_PACKAGE [BREW_FORMULA]
need() {
    command -v "$1" >/dev/null && return 0
    if command -v apt-get >/dev/null; then
        apt_install "$2" || true
    elif [ -n "${3:-}" ] && command -v brew >/dev/null; then
        echo "installing $3" >&2
        brew install "$3" >&2 || true
    fi
    command -v "$1" >/dev/null || { echo "cannot install $2; install it with your package manager" >&2; return 1; }
}

# Asks for sudo and updates the package lists once, however many packages are missing.
apt_install() {
    if [ -z "${apt:-}" ]; then
        sudo=
        [ "$(id -u)" = 0 ] || sudo=sudo
        apt=no
        if [ -z "$sudo" ] || { command -v sudo >/dev/null && sudo -p "password for sudo, to install $1: " true; }; then
            apt=yes
            $sudo apt-get update -qq >&2 || true
        fi
    fi
    [ "$apt" = yes ] || return 1
    echo "installing $1" >&2
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$1" >&2
}

find_python() {
    for python in python3 python3.11 python3.12 python3.13 python3.14; do
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && return 0
    done
    echo "cannot find Python 3.11 or later; install it first" >&2
    return 1
}

make_venv() {
    if [ ! -x "$venv/bin/pip" ]; then
        find_python
        "$python" -c 'import ensurepip' 2>/dev/null || apt_install python3-venv || {
            echo "cannot make $venv: $python has no venv support; install python3-venv with your package manager" >&2
            return 1
        }
        "$python" -m venv "$venv"
    fi
}

# usage: python_packages NAME PIP_ARGUMENT...    Installs again only when the pins or the project's metadata change.
python_packages() {
    stamp="$venv/.installed-$1"
    shift
    wanted=$({ echo "$root"; cat "$root/pyproject.toml" "$root/requirements-dev.txt"; } | cksum)
    [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && return 0
    make_venv
    echo "installing Python packages into $venv" >&2
    "$venv/bin/python" -m pip install -q --disable-pip-version-check -c "$root/requirements-dev.txt" "$@" >&2
    echo "$wanted" >"$stamp"
}

# usage: npm_packages FOLDER PACKAGE@VERSION...    Into .cache/FOLDER. Does nothing without npm.
npm_packages() {
    folder="$root/.cache/$1"
    shift
    [ "$(cat "$folder/.installed" 2>/dev/null)" = "$*" ] && return 0
    command -v npm >/dev/null || return 0
    echo "installing $*" >&2
    mkdir -p "$folder"
    npm install --silent --no-audit --no-fund --prefix "$folder" "$@" >&2
    echo "$*" >"$folder/.installed"
}

# All that may need apt, which does one thing at a time.
development_programs() {
    need tmux tmux tmux
    need git git git
    make_venv
}

development_packages() {
    development_programs
    python_packages development -r "$root/requirements-dev.txt" -e "$root[notify,cluster]"
}
