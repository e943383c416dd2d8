#!/bin/sh
# Every npm script starts here. It installs the build tools if they are missing or old, and sees to it that `node` in
# the script is the build's own. It starts under any Node.
set -eu

fail() {
  echo "$*" >&2
  exit 1
}

package=node-linux-$(node -p process.arch)
build_node=node_modules/$package/bin/node

# npm passes over an optional package that it cannot download, so an install that succeeded may lack the Node.
if ! [ node_modules/.package-lock.json -nt package-lock.json ] || ! [ -e "$build_node" ]; then
  echo "installing the build tools"
  npm ci --location=project --no-global --no-install-links --no-dry-run --include=dev --include=optional \
    --ignore-scripts --no-audit --no-fund --loglevel=error >/dev/null
fi

wanted=$("$build_node" --version 2>/dev/null) ||
  fail "The build's Node, $package, is missing or does not start. It needs x64 or arm64, glibc 2.28 and libstdc++."

# Both processors' packages claim this link. npm 10 and early npm 11 delete it along with the package that does not fit.
[ node_modules/.bin/node -ef "$build_node" ] || ln -sf "../$package/bin/node" node_modules/.bin/node

# The shell remembers where it first found node.
hash -r
found=$(node --version)
[ "$found" = "$wanted" ] ||
  fail "The build needs Node $wanted, from node_modules/.bin, but PATH leads to $found at $(command -v node)."
