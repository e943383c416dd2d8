// Stops a sweep at one of its steps, so that something can happen in the middle of it.
import { PLUGIN_FOLDER } from "../../testbed/disk.js";
import { until } from "../../testbed/node.js";
import { findProgram } from "../../testbed/parts.js";
import { toolsFirstOnPath } from "./node.js";

/** Only the first to come is stopped. */
const WAIT = "if mkdir /run/gate 2>/dev/null; then while [ ! -e /run/gate/open ]; do sleep 0.05; done; fi";

const gateOn = (node) => ({
  reached: () => until("the sweep to reach its gate", () => node.exists("/run/gate")),
  open: () => node.write("/run/gate/open", ""),
});

/** Stops the DEL of a chained plugin. */
export async function gateAtDel(node, plugin) {
  await node.sh('mkdir -p /opt/real; mv "$1" /opt/real', `${PLUGIN_FOLDER}/${plugin}`);
  toolsFirstOnPath(node, PLUGIN_FOLDER, {
    [plugin]: `if [ $CNI_COMMAND = DEL ]; then ${WAIT}; fi; exec /opt/real/${plugin}`,
  });
  return gateOn(node);
}

/** Stops the `ip` whose arguments and input match the shell pattern. The caller needs the result's `env`. */
export function gateAtIp(node, pattern) {
  const ip = `input=$(cat); case "$* $input" in ${pattern}) ${WAIT} ;; esac; echo "$input" | ${findProgram("ip")} "$@"`;
  return { ...gateOn(node), env: toolsFirstOnPath(node, "/run/gated", { ip }) };
}
