// The VXLAN devices through which other nodes' pods are reached.
import { formatAddress, type Address } from "../../../core/address.ts";
import { messageOf } from "../../../core/errors.ts";
import type { Interface } from "../../../host/net/interfaces.ts";
import { readTunnelSource, type NodeNetwork } from "../../../platform/node-network.ts";
import type { Facts } from "../../facts/facts.ts";
import { fail, ok, shellWord, toolFailed, unread, warn, type Finding } from "../../finding.ts";
import { describeAddresses, holderOf } from "../../facts/surroundings.ts";
import { restartFlanneld } from "../../advice.ts";

function tunnelFault(
  network: NodeNetwork,
  { name, isUp, addresses }: Interface,
  tunnelSource: Address | undefined,
): string | undefined {
  if (tunnelSource && !holderOf(network, tunnelSource)) {
    return `sends from ${formatAddress(tunnelSource)}, which no interface has; ${describeAddresses(network)}`;
  }
  const faults = [isUp ? [] : "is down", addresses.some(({ isGlobal }) => isGlobal) ? [] : "has no address"].flat();
  return name.startsWith("flannel") && faults.length > 0
    ? `${faults.join(" and ")}, so other nodes' pods are out of reach`
    : undefined;
}

export async function judgeTunnels(facts: Facts, network: NodeNetwork): Promise<Finding[]> {
  const { netConfs } = facts.clusterRanges();
  const tunnels = network.interfaces.filter(({ kind }) => kind === "vxlan");
  const hasFlannel = facts.podNetworks().values.some(({ flannel }) => flannel);
  const wanted = netConfs.values.flatMap(({ value, source }) => value.vxlanDevices.map((name) => ({ name, source })));
  // flanneld leaves its device behind when the node moves to another backend or another network.
  const isInUse = (name: string): boolean =>
    netConfs.values.length > 0
      ? wanted.some((each) => each.name === name)
      : hasFlannel || facts.winners().values.length === 0;
  const restart = restartFlanneld(facts);

  const findings = wanted
    .filter(({ name }) => hasFlannel && !tunnels.some((tunnel) => tunnel.name === name))
    .map(({ name, source }) => `the VXLAN device ${name} is missing, though ${source} asks for it`)
    .map((fault) => fail(`${fault}, so other nodes' pods are out of reach`, `To make it, ${restart}.`));
  for (const tunnel of tunnels) {
    const { name } = tunnel;
    const source = await readTunnelSource(name).catch((error: unknown) => {
      findings.push(toolFailed(`the address that ${name} sends from is not known: ${messageOf(error)}`));
      return undefined;
    });
    const [subject, fault] = [`the VXLAN device ${name}`, tunnelFault(network, tunnel, source)];
    const [isFlannels, remove] = [name.startsWith("flannel"), `Run \`ip link delete ${shellWord(name)}\``];
    if (fault === undefined) {
      if (isFlannels) findings.push(ok(`${subject} is up, and has an address`));
    } else if (isFlannels && isInUse(name)) {
      findings.push(fail(`${subject} ${fault}`, `${remove}. To make it anew, ${restart}.`));
    } else {
      findings.push(warn(`${subject} ${fault}`, `${remove}. If it is still needed, restart the program that made it.`));
    }
  }
  return [...findings, ...unread(netConfs.errors, "warn")];
}
