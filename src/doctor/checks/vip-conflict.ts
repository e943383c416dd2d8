// A virtual IP that is also somebody's own address.
import {
  contains,
  formatAddress,
  formatCidr,
  formatSpan,
  isSameAddress,
  parseAddress,
  parseAddressOrCidr,
  parseSpan,
  spanOf,
  type Address,
  type Span,
} from "../../core/address.ts";
import { messageOf } from "../../core/errors.ts";
import { splitList } from "../../platform/formats/flag-words.ts";
import { formatSubnet, hostCidr, isHostCidr, isSameSubnet } from "../../core/subnets.ts";
import { manifestFiles, readManifest, type Launch } from "../../platform/components.ts";
import type { Interface, InterfaceAddress } from "../../host/net/interfaces.ts";
import type { NodeNetwork } from "../../platform/node-network.ts";
import type { Facts } from "../facts/facts.ts";
import { fail, ok, orElse, skipped, unread, type Finding } from "../finding.ts";
import { attempt, attemptEach, distinct, fromFlag, known, type Gathered, type Sourced } from "../facts/gathered.ts";
import { flagSetting, k3sSetting, launchesOf, parseSettings } from "../facts/settings.ts";

const MOVE_THE_VIP =
  "Choose a VIP on the nodes' LAN that no node, DHCP pool or load balancer has. Put it in kube-vip's manifest, the API server's certificate and every kubeconfig.";

function vipSettings(launch: Launch): Sourced<string>[] {
  const value = launch.variable("address") || launch.variable("vip_address");
  const fromFlags = ["address", "vip"].flatMap((flag) => flagSetting(launch, flag));
  return value ? [{ value, source: launch.source }] : fromFlags;
}

/** kube-vip adds its address as a /32 or /128, unless `vip_subnet` gives another length. */
function isOwnAddress(
  network: NodeNetwork,
  { name, addresses }: Interface,
  held: InterfaceAddress,
  vipPrefixes: readonly number[],
): boolean {
  const { family } = held.address;
  const others = addresses.filter((other) => other !== held && other.isGlobal && other.address.family === family);
  if (!isHostCidr(held)) {
    // IPv6 marks no address as secondary.
    const isAdded =
      family === 6 && vipPrefixes.includes(held.prefix) && others.some((each) => isSameSubnet(each, held));
    return !held.isSecondary && !isAdded;
  }
  // Some clouds give a node its only address as a /32.
  const leadsOut = network.routes.some(
    ({ destination, device }) => destination.prefix === 0 && destination.address.family === family && device === name,
  );
  return family === 4 && others.length === 0 && leadsOut;
}

/** Each source completes "the VIP is". */
function reservedSpans(facts: Facts, network: NodeNetwork): Gathered<Sourced<Span>> {
  const { root, given } = facts;
  const { pods, services } = facts.clusterRanges();
  const single = (address: Address, source: string): Sourced<Span> => ({ value: spanOf(hostCidr(address)), source });
  const k3sNodeIps = known(["node-ip", "node-external-ip"].flatMap((key) => k3sSetting(facts.k3s, key)));
  const nodeIps = parseSettings(k3sNodeIps, parseAddress, "an address");
  const poolSettings = attemptEach(
    attempt(() => manifestFiles(root)),
    (file) => fromFlag(file, readManifest(root, file, ["kubevip", "IPAddressPool"])?.pools),
  );
  const pools = parseSettings(poolSettings, parseSpan, "a CIDR or a first-last span");
  const ranges = facts.podNetworks().values.filter(({ isRouted }) => isRouted);
  const values = [
    ...[...fromFlag("--node-ip", given.nodeIp), ...nodeIps.values].map(({ value, source }) =>
      single(value, `a node's own address (from ${source})`),
    ),
    ...(given.nodes ?? []).flatMap(({ name, addresses }) =>
      addresses.map((each) => single(each, `the address of node ${name}`)),
    ),
    ...network.routes.flatMap(({ destination, gateway }) =>
      gateway && destination.prefix === 0 ? [single(gateway, "this node's default gateway")] : [],
    ),
    ...Object.entries({ pod: pods, service: services }).flatMap(([kind, cidrs]) =>
      cidrs.map(({ value, source }) => ({
        value: spanOf(value),
        source: `inside the ${kind} CIDR ${formatSubnet(value)} (from ${source})`,
      })),
    ),
    ...ranges
      .flatMap(({ config }) => config?.rangeSets.flat() ?? [])
      .map((range) => ({ value: range, source: `inside this node's pod range ${formatSpan(range)}` })),
    ...[...fromFlag("--lb-range", given.lbRange), ...pools.values].map(({ value, source }) => ({
      value,
      source: `inside the load balancer's range ${formatSpan(value)} (from ${source})`,
    })),
  ];
  return { values, errors: [...nodeIps.errors, ...pools.errors] };
}

export async function checkVipConflict(facts: Facts): Promise<Finding[]> {
  const { root, given } = facts;
  const launches = launchesOf(root, "kube-vip");
  const written = parseSettings(attemptEach(launches, vipSettings), parseAddressOrCidr, "an address");
  const vips = distinct([...fromFlag("--vip", given.vip), ...written.values], formatAddress);
  const problems = [
    ...unread(launches.errors, "warn"),
    ...written.errors
      .filter((error) => !launches.errors.includes(error))
      .map((error) => skipped(messageOf(error), "Names are not looked up: give the address with --vip.")),
  ];
  if (vips.length === 0) {
    return orElse(problems, skipped("no VIP is known: this node has no kube-vip that sets one", "Give it with --vip."));
  }

  const network = await facts.nodeNetwork();
  const reserved = reservedSpans(facts, network);
  const vipPrefixes = launches.values
    .flatMap(({ variable }) => splitList(variable("vip_subnet") ?? ""))
    .map((prefix) => Number(prefix.replace("/", "")));
  const findings = vips.map(({ value: vip, source }) => {
    const subject = `the VIP ${formatAddress(vip)} (from ${source})`;
    const holdings = network.interfaces.flatMap((link) =>
      link.addresses.filter(({ address }) => isSameAddress(address, vip)).map((held) => ({ link, held })),
    );
    const conflicts = new Set([
      ...holdings
        .filter(({ link, held }) => isOwnAddress(network, link, held, vipPrefixes))
        .map(({ link, held }) => `this node's primary address (${formatCidr(held)} on ${link.name})`),
      ...reserved.values.filter(({ value }) => contains(value, vip)).map((span) => span.source),
    ]);
    const [holding] = holdings;
    const state = holding ? `this node holds it as ${formatCidr(holding.held)} on ${holding.link.name}` : "";
    if (conflicts.size > 0) {
      const isTaken = holding && !isOwnAddress(network, holding.link, holding.held, vipPrefixes);
      return fail(`${subject} is ${[...conflicts].join(", and ")}${isTaken ? `; ${state}` : ""}`, MOVE_THE_VIP);
    }
    return ok(`${subject} is in no range, and is no known node's own address${state && `; ${state}`}`);
  });
  if (!given.nodeIp && !given.nodes) {
    findings.push(skipped("the other nodes' addresses are not known", "Give them with --node-ip or --node-json."));
  }
  return [...findings, ...problems, ...unread(reserved.errors, "warn")];
}
