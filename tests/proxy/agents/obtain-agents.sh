#!/bin/sh
# Installs other people's agents in PREFIX, unchanged, each at a pinned version.
set -eu
prefix="${1:?usage: obtain-agents.sh PREFIX UV}" uv="${2:?usage: obtain-agents.sh PREFIX UV}"
case $prefix in /*) ;; *) prefix="$PWD/$prefix" ;; esac
exec </dev/null

# pi needs Node 22.19 or later.
PATH="$prefix/node/bin:$PATH"
if ! node -e 'process.exit(process.versions.node.localeCompare("22.19", "en", {numeric: true}) < 0 ? 1 : 0)'; then
    command -v micromamba >/dev/null || { echo "Install Node 22 or later, or micromamba." >&2; exit 1; }
    micromamba create --quiet --yes --prefix "$prefix/node" --override-channels -c conda-forge nodejs=22
    hash -r
fi

mkdir -p "$prefix/npm"
cp "$(dirname "$0")/package.json" "$prefix/npm"
npm install --prefix "$prefix/npm" --ignore-scripts --no-audit --no-fund --loglevel error
# Only these two need their install scripts, which link the program for this platform.
npm rebuild --prefix "$prefix/npm" --loglevel error @anthropic-ai/claude-code opencode-ai

python_agent() {
    "$uv" venv --quiet --allow-existing --python "$(dirname "$uv")/python" "$prefix/$1"
    "$uv" pip install --quiet --python "$prefix/$1" "$2"
}
python_agent aider aider-chat==0.86.2
python_agent mini mini-swe-agent==2.4.6
