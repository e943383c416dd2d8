// Ranges that give a pod no address, or one that it cannot use.
import { bitsOf, formatAddress, spanOf } from "../../core/address.ts";
import type { Config } from "../../core/config.ts";
import { isUsable } from "../../core/next-address.ts";
import type { Range } from "../../core/ranges.ts";
import { formatSubnet } from "../../core/subnets.ts";
import { runsAnyIpam, takesNodeSubnets } from "../../platform/formats/conflist.ts";
import { whyNoIpv6 } from "../../platform/node-network.ts";
import type { Facts } from "../facts/facts.ts";
import type { PodNetwork } from "../facts/pod-networks.ts";
import { fail, ok, orElse, skipped, unread, warn, type Finding } from "../finding.ts";

function judgeEnds(file: string, { exclude }: Config, range: Range): Finding[] {
  const { family, subnet } = range;
  // A point-to-point subnet has neither address.
  if (subnet.prefix > bitsOf(family) - 2) return [];
  const { first, last } = spanOf(subnet);
  const ends = [
    { what: "network", value: first, key: "rangeStart", better: first + 1n },
    ...(family === 4 ? [{ what: "broadcast", value: last, key: "rangeEnd", better: last - 1n }] : []),
  ].filter(({ value }) => range.first <= value && value <= range.last && isUsable(range, exclude, { family, value }));
  if (ends.length === 0) return [];
  const taken = ends.map(({ what, value }) => `the ${what} address ${formatAddress({ family, value })}`).join(" and ");
  const edits = ends
    .map(({ key, better }) => `"${key}" to "${formatAddress({ family, value: better })}"`)
    .join(" and ");
  return [
    warn(
      `${file}: the range of ${formatSubnet(subnet)} takes in ${taken}, at which a pod may be unreachable`,
      `Set ${edits}.`,
    ),
  ];
}

function judgeIpv6({ isIdle, isRouted, bridge }: PodNetwork, source: string, ranges: readonly Range[]): Finding[] {
  const range = ranges.find(({ family }) => family === 6);
  const cause = range && whyNoIpv6(bridge);
  // The node's own setting matters only where it has to carry the gateway.
  if (!range || cause === undefined || (cause === "sysctl" && !isRouted)) return [];
  const [how, turnOn] =
    cause === "kernel"
      ? ["the kernel has none", "Boot without ipv6.disable=1"]
      : [
          "disable_ipv6 is 1",
          "Run `sysctl -w net.ipv6.conf.all.disable_ipv6=0`, and take that setting out of /etc/sysctl.d",
        ];
  return [
    (isIdle ? warn : fail)(
      `${source} has the subnet ${formatSubnet(range.subnet)}, but IPv6 is off on this node (${how}), so no pod can start on that network`,
      `${turnOn}. Or take the IPv6 range out of the network.`,
    ),
  ];
}

function judgeNetwork(network: PodNetwork): Finding[] {
  const { file = "", config, plugin, flannel, isIdle } = network;
  const ranges = config?.rangeSets.flat() ?? [];
  // `install` reports a config that is not valid, and `pod-cidr` a subnet that flanneld has not given.
  const isFilledIn = takesNodeSubnets(plugin) || plugin.capabilities?.ipRanges || !runsAnyIpam(plugin);
  if (!config || (ranges.length === 0 && isFilledIn)) return [];
  if (ranges.length === 0) {
    const message = `${file} has no subnet and no ranges, so every pod on that network gets "no IP ranges specified"`;
    const fix =
      'Give its ipam a "subnet". If a program writes the file, as kube-router does, its log says why it has not filled one in.';
    return [(isIdle ? warn : fail)(message, fix)];
  }
  const source = flannel?.file ?? file;
  return orElse(
    [...judgeIpv6(network, source, ranges), ...ranges.flatMap((range) => judgeEnds(file, config, range))],
    ok(`the ranges in ${source} have only addresses that a pod can use`),
  );
}

export function checkRanges(facts: Facts): Promise<Finding[]> {
  const { values, errors } = facts.podNetworks();
  const findings = [...values.flatMap(judgeNetwork), ...unread(errors)];
  const needs = "It needs a valid network config on this node, and for flannel its subnet.env.";
  return Promise.resolve(orElse(findings, skipped("no network's ranges are known", needs)));
}
