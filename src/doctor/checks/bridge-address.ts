// A bridge that still has the gateway address of an earlier subnet.
import { formatCidr, type Cidr } from "../../core/address.ts";
import { cidrsOverlap } from "../../core/subnets.ts";
import { plural } from "../../core/text.ts";
import { isReclaimable } from "../../rules/verdict.ts";
import type { Facts } from "../facts/facts.ts";
import { fail, ok, orElse, shellWord, skipped, some, unread, warn, type Finding } from "../finding.ts";
import { describeLease, isLeasedFrom } from "../facts/inspection.ts";
import { gatewaysOf, type PodNetwork } from "../facts/pod-networks.ts";

const listed = (cidrs: readonly Cidr[]): string => cidrs.map(formatCidr).join(" and ");

async function judgeBridge(facts: Facts, network: PodNetwork, name: string): Promise<Finding> {
  const gateways = gatewaysOf(network);
  const source = network.flannel?.file ?? network.file ?? "";
  if (gateways.length === 0) {
    return skipped(`the gateway that ${name} should have is not known`, `It needs a subnet in ${source}.`);
  }
  const { interfaces } = await facts.nodeNetwork();
  const bridge = interfaces.find((each) => each.name === name);
  if (!bridge) return ok(`${name} does not exist yet; the first pod makes it, with ${listed(gateways)}`);
  // Another network's gateway is for `wiring` to judge, and its pods need it.
  const shared = network.bridgeSharers
    .filter(({ isRouted }) => isRouted)
    .flatMap(gatewaysOf)
    .map(formatCidr);
  const isAnothers = (cidr: Cidr): boolean => shared.includes(formatCidr(cidr)) && !isGateway(cidr);

  const isGateway = (cidr: Cidr): boolean => gateways.some((gateway) => formatCidr(gateway) === formatCidr(cidr));
  const held = bridge.addresses.filter((cidr) => cidr.isGlobal && !isAnothers(cidr));
  const stale = held.filter((cidr) => !isGateway(cidr));
  if (stale.length === 0) {
    return ok(
      held.length > 0 ? `${name} has ${listed(held)}, as ${source} says` : `${name} gets its address with the next pod`,
    );
  }

  // The bridge plugin stops at the first address that is its gateway, or is in the way: for IPv6, one that overlaps.
  const isBlocked = (gateway: Cidr): boolean => {
    const first = held.find((cidr) =>
      gateway.address.family === 4 ? cidr.address.family === 4 : cidrsOverlap(cidr, gateway),
    );
    return first !== undefined && !isGateway(first);
  };
  const refused = network.forcesAddress || network.isIdle ? undefined : gateways.find(isBlocked);
  const leases = (await facts.inspections()).values.flatMap((inspection) => inspection.held);
  const pods = leases.filter((each) => !isReclaimable(each.verdict) && isLeasedFrom(stale, each)).map(describeLease);
  const ports = interfaces.filter(({ master }) => master === name).length;
  const affected =
    pods.length > 0
      ? `${plural(pods.length, "pod has", "pods have")} the old subnet: ${some(pods)}`
      : `No lease is in the old subnet, and the bridge has ${plural(ports, "port")}`;
  const evidence = `${name} has ${listed(stale)}, but the gateway is now ${listed(gateways)} (from ${source})`;
  const commands = stale.map((cidr) => `ip address delete ${formatCidr(cidr)} dev ${shellWord(name)}`).join(" && ");
  const fix = `Run \`${commands}\`; the next pod sets the new address.${pods.length > 0 ? " Then delete those pods, so that they start again in the new subnet." : ""}`;
  if (!refused) return warn(`${evidence}. New pods can still start. ${affected}`, fix);
  const error = `${name} already has an IP address different from ${formatCidr(refused)}`;
  return fail(`${evidence}, so new pods get "${error}". ${affected}`, fix);
}

export async function checkBridgeAddress(facts: Facts): Promise<Finding[]> {
  const { values, errors } = facts.podNetworks();
  const findings = unread(errors);
  for (const network of values) {
    // With a VLAN, the gateway is on a device of its own.
    if (network.isRouted && network.bridge && network.vlan === 0) {
      findings.push(await judgeBridge(facts, network, network.bridge));
    }
  }
  const needs = "It needs a network config on this node that uses flannel, or bridge with isGateway.";
  return orElse(findings, skipped("no network here has its gateway on a bridge", needs));
}
