// Whether the node sends its pods' traffic to them, and theirs on. The kernel is asked.
import { formatAddress, parseAddress } from "../../core/address.ts";
import { formatSubnet, hostCidr, isWithin } from "../../core/subnets.ts";
import { inParallel } from "../../host/tools.ts";
import { askRoute, isForwarding, type RouteTaken } from "../../platform/node-network.ts";
import type { PodNetwork } from "../facts/pod-networks.ts";
import { isClusterDevice } from "../facts/surroundings.ts";
import { fail, shellWord, some, type Finding } from "../finding.ts";

function leadsToPod({ bridge, vlan }: PodNetwork, { device, gateway }: RouteTaken): boolean {
  if (gateway !== undefined) return false;
  return bridge === undefined ? isClusterDevice(device) : device === (vlan > 0 ? `${bridge}.${vlan}` : bridge);
}

function howToRoute({ bridge }: PodNetwork, subnet: string, { table }: RouteTaken): string {
  if (table !== undefined) {
    const command = `ip ${subnet.includes(":") ? "-6 " : ""}rule add to ${subnet} lookup main pref 1`;
    return `Run \`${command}\`. To make that last, exclude the pod CIDR in the VPN, or in whatever fills table ${table}.`;
  }
  const restore = bridge && `run \`ip route replace ${subnet} dev ${shellWord(bridge)}\``;
  return `Delete any route that takes those addresses. If there is none, ${restore ?? "delete those pods"}.`;
}

/** `pods` has the words for each address. Only a network whose gateway is the node has such routes. */
export async function judgeTraffic(network: PodNetwork, pods: ReadonlyMap<string, string>): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const { subnet, family } of network.isRouted ? (network.config?.rangeSets.flat() ?? []) : []) {
    const addresses = [...pods.keys()].flatMap((text) => parseAddress(text) ?? []);
    const inside = addresses.filter((address) => isWithin(hostCidr(address), subnet));
    const astray = new Map<string, RouteTaken>();
    await inParallel(inside, async (address) => {
      const route = await askRoute(address);
      if (!leadsToPod(network, route)) astray.set(formatAddress(address), route);
    });
    const named = [...pods].filter(([address]) => astray.has(address));
    const route = astray.get(named[0]?.[0] ?? "");
    if (route) {
      const message = `the node has no route to ${some(named.map(([, pod]) => pod))}. The kernel answers: ${route.words}`;
      findings.push(fail(message, howToRoute(network, formatSubnet(subnet), route)));
    }
    if (inside.length > 0 && !isForwarding(family)) {
      const key = family === 4 ? "net.ipv4.ip_forward" : "net.ipv6.conf.all.forwarding";
      const fix = `Run \`sysctl -w ${key}=1\`, and take the setting that turns it off out of /etc/sysctl.d.`;
      findings.push(fail(`forwarding is off (${key} is 0), so no pod's traffic leaves the node`, fix));
    }
  }
  return findings;
}
