// Bridges, master interfaces and routes that do not connect their pods.
import { formatCidr, type Cidr } from "../../core/address.ts";
import { cidrsOverlap } from "../../core/subnets.ts";
import { plural, quote } from "../../core/text.ts";
import type { Interface } from "../../host/net/interfaces.ts";
import { hasLostMac, type NodeNetwork } from "../../platform/node-network.ts";
import { isReclaimable } from "../../rules/verdict.ts";
import type { Facts } from "../facts/facts.ts";
import { describeLease, type Inspection } from "../facts/inspection.ts";
import { findLooseVeths } from "../facts/loose-veths.ts";
import { gatewaysOf, type PodNetwork } from "../facts/pod-networks.ts";
import { describeAddresses, holderOf } from "../facts/surroundings.ts";
import { fail, ok, orElse, shellWord, skipped, some, unread, warn, type Finding } from "../finding.ts";
import { judgeTraffic } from "./pod-traffic.ts";

/** The bridge plugin gives a bridge one IPv4 address, and no two IPv6 addresses that overlap. */
function isRival(one: Cidr, other: Cidr): boolean {
  if (one.address.family !== other.address.family || formatCidr(one) === formatCidr(other)) return false;
  return one.address.family === 4 || cidrsOverlap(one, other);
}

function judgeSharer(
  network: PodNetwork,
  other: PodNetwork,
  bridge: Interface | undefined,
  inspection?: Inspection,
): Finding[] {
  if (!network.isRouted || !other.isRouted || network.vlan !== other.vlan) return [];
  const rivals = gatewaysOf(other).filter((theirs) => gatewaysOf(network).some((ours) => isRival(ours, theirs)));
  const carried = rivals.map(formatCidr).filter((cidr) => bridge?.addresses.some((held) => formatCidr(held) === cidr));
  const living = inspection?.held.filter(({ verdict }) => !isReclaimable(verdict)) ?? [];
  // A config that nothing uses takes nothing from the bridge.
  if (rivals.length === 0 || carried.length + living.length === 0) return [];
  const name = network.bridge ?? "";
  const describe = (each: PodNetwork): string =>
    `${each.name ?? "flannel"} (${some(gatewaysOf(each).map(formatCidr))}, in ${each.file ?? each.flannel?.file ?? ""})`;
  const commands = carried.map((cidr) => `ip address delete ${cidr} dev ${shellWord(name)}`).join(" && ");
  const fix = [
    `Give ${other.file ?? ""} a "bridge" of its own, or move it out of its folder.`,
    commands === "" ? [] : `Then run \`${commands}\`.`,
    living.length > 0 ? `Restart what runs on ${other.name ?? ""}: ${some(living.map(describeLease))}.` : [],
  ];
  const message = `two networks use the bridge ${name}, which can have the gateway of only one: ${describe(network)} and ${describe(other)}`;
  return [fail(message, fix.flat().join(" "))];
}

async function judgePorts(
  node: NodeNetwork,
  name: string,
  bridge: Interface | undefined,
  inspection: Inspection,
): Promise<Finding[]> {
  const findings: Finding[] = [];
  if (bridge?.isUp === false && inspection.held.some(({ verdict }) => verdict.state === "alive")) {
    findings.push(
      fail(`the bridge ${name} is down, so its pods are cut off`, `Run \`ip link set dev ${shellWord(name)} up\`.`),
    );
  }
  const loose = await findLooseVeths(node, inspection);
  if (loose.length === 0) return findings;
  const pods = some(loose.map(({ veth, judgement }) => `${describeLease(judgement)} on ${veth.name}`));
  const veths = loose.map(({ veth }) => shellWord(veth.name)).join(" ");
  const fix = bridge
    ? `Run \`for veth in ${veths}; do ip link set dev "$veth" master ${shellWord(name)} up; done\`, or delete those pods.`
    : `Delete those pods. As they start again, the first makes ${name} anew.`;
  const count = plural(loose.length, "running pod is", "running pods are");
  return [
    ...findings,
    fail(`${count} cut off, with a veth that is down or on no bridge instead of ${name}: ${pods}`, fix),
  ];
}

/** A first pod whose ADD failed leaves the bridge so. */
function judgeMac({ isRouted }: PodNetwork, bridge: Interface | undefined): Finding[] {
  if (!isRouted || !bridge || !hasLostMac(bridge)) return [];
  const message = `the bridge ${bridge.name} has no port and no MAC, so an old bridge plugin fails every pod with "could not set bridge's mac"`;
  return [warn(message, `Run \`ip link delete ${shellWord(bridge.name)}\`; the next pod makes it anew.`)];
}

function judgeKind({ isIdle, file = "flannel" }: PodNetwork, bridge: Interface | undefined): Finding[] {
  if (!bridge || bridge.kind === "bridge") return [];
  return [
    (isIdle ? warn : fail)(
      `${bridge.name} is the bridge of ${file}, but that device is no bridge, so no pod can start on that network`,
      `Give the network another "bridge". If nothing needs the device, run \`ip link delete ${shellWord(bridge.name)}\` instead.`,
    ),
  ];
}

function judgeMaster(node: NodeNetwork, { isIdle, file = "" }: PodNetwork, master: string): Finding {
  const subject = `${file} has the master ${quote(master)}`;
  const link = node.interfaces.find(({ name, otherNames }) => name === master || otherNames.includes(master));
  if (link?.isUp) return ok(`${subject}, which is up`);
  const report = isIdle ? warn : fail;
  return link
    ? report(`${subject}, which is down`, `Run \`ip link set dev ${shellWord(link.name)} up\`.`)
    : report(
        `${subject}, but no interface has that name, so no pod can start on that network; ${describeAddresses(node)}`,
        'Set "master" to the interface of that LAN.',
      );
}

export async function checkWiring(facts: Facts): Promise<Finding[]> {
  const { values, errors } = facts.podNetworks();
  const findings = unread(errors);
  for (const network of values) {
    if (network.master !== undefined) findings.push(judgeMaster(await facts.nodeNetwork(), network, network.master));
    if (network.bridge === undefined && !network.isRouted) continue;
    const [node, inspections] = [await facts.nodeNetwork(), await facts.inspections()];
    const inspectionOf = ({ name }: PodNetwork): Inspection | undefined =>
      inspections.values.find(({ session }) => session.network.name === name);
    const bridge = node.interfaces.find(({ name }) => name === network.bridge);
    const inspection = inspectionOf(network);
    const faults = [
      ...network.bridgeSharers.flatMap((other) => judgeSharer(network, other, bridge, inspectionOf(other))),
      ...judgeKind(network, bridge),
      ...judgeMac(network, bridge),
      ...(inspection && network.bridge ? await judgePorts(node, network.bridge, bridge, inspection) : []),
    ];
    const running = (inspection?.held ?? []).filter(({ verdict }) => verdict.state === "alive" && !verdict.isStarting);
    const pods = new Map(running.map((each) => [each.lease.address, describeLease(each)]));
    // A bridge that lacks its gateway has no route either, and `bridge-address` names that.
    const hasGateway = gatewaysOf(network).every(({ address }) => holderOf(node, address));
    if (faults.length === 0 && hasGateway) faults.push(...(await judgeTraffic(network, pods)));
    const subject = network.bridge ? `no other network competes for ${network.bridge}, and ` : "";
    findings.push(...orElse(faults, ok(`${subject}no pod of ${network.name ?? "flannel"} is cut off`)));
  }
  const needs = "It needs a network config that uses flannel, bridge, ptp, macvlan or ipvlan.";
  return orElse(findings, skipped("no network here has a bridge or a master", needs));
}
