// The node's interfaces and routes, in the detail that doctor needs.
import fs from "node:fs";
import * as z from "zod/mini";
import { formatAddress, parseAddress, parseCidr, type Address, type Cidr, type Family } from "../core/address.ts";
import { exitStatusOf, messageOf } from "../core/errors.ts";
import { hostCidr } from "../core/subnets.ts";
import { bestEffort } from "../host/files.ts";
import { readInterfaces, type Interface } from "../host/net/interfaces.ts";
import { ip, ipJson } from "../host/net/ip.ts";

const text = z.optional(z.string());
const hopSchema = z.object({ dev: text, gateway: text, via: z.optional(z.object({ host: text })) });
const routesSchema = z.array(
  z.extend(hopSchema, { dst: text, type: text, table: text, protocol: text, nexthops: z.optional(z.array(hopSchema)) }),
);

const rulesSchema = z.array(z.looseObject({ table: text, src: text, srclen: z.optional(z.number()) }));

/** A route with several next hops is one of these for each. */
export interface Route {
  readonly destination: Cidr;
  readonly type: string;
  readonly table: string;
  readonly protocol: string;
  readonly device: string | undefined;
  readonly gateway: Address | undefined;
}

/** A policy rule, which says what traffic a routing table is for. */
export interface Rule {
  readonly table: string;
  /** Undefined when it takes every source. */
  readonly from: Cidr | undefined;
  /** It takes only packets with some mark, interface, user or port. */
  readonly isSelective: boolean;
}

export interface NodeNetwork {
  readonly interfaces: readonly Interface[];
  readonly routes: readonly Route[];
}

/** A bridge that was never given a MAC loses it with its last port. */
export const hasLostMac = ({ kind, mac }: Interface): boolean => kind === "bridge" && mac === "00:00:00:00:00:00";

/** The address that a VXLAN device sends from. It is read as text, because Ubuntu's `ip` garbles the JSON. */
export async function readTunnelSource(name: string): Promise<Address | undefined> {
  const details = await ip(["-d", "link", "show", "dev", name]);
  return parseAddress(/^\s+vxlan .* local (\S+)/m.exec(details)?.[1] ?? "");
}

function parseDestination(written: string, family: Family): Cidr | undefined {
  if (written === "default") return { address: { family, value: 0n }, prefix: 0 };
  const address = parseAddress(written);
  return address ? hostCidr(address) : parseCidr(written);
}

async function readRoutes(family: Family, netnsPath?: string): Promise<Route[]> {
  return (await ipJson(routesSchema, [`-${family}`, "route", "show", "table", "all"], { netnsPath })).flatMap(
    (route) => {
      const { dst = "", type = "unicast", table = "main", protocol = "boot", nexthops = [route] } = route;
      const destination = parseDestination(dst, family);
      // A kernel with IPv6 switched off answers with its IPv4 routes.
      if (destination?.address.family !== family) return [];
      return nexthops.map(({ dev, gateway, via }) => {
        return { destination, type, table, protocol, device: dev, gateway: parseAddress(gateway ?? via?.host ?? "") };
      });
    },
  );
}

/** The node's, or that of the netns at this path. */
export async function readNodeNetwork(netnsPath?: string): Promise<NodeNetwork> {
  const [interfaces, ...routes] = await Promise.all([
    readInterfaces({ netnsPath }),
    readRoutes(4, netnsPath),
    readRoutes(6, netnsPath),
  ]);
  return { interfaces, routes: routes.flat() };
}

const SELECTORS = ["fwmark", "iif", "oif", "uid_start", "ipproto", "sport", "dport", "tos"];

export async function readRules(family: Family): Promise<Rule[]> {
  return (await ipJson(rulesSchema, [`-${family}`, "rule"])).flatMap((rule) => {
    const { table, src = "all", srclen } = rule;
    if (table === undefined) return [];
    // wg-quick's "not fwmark" takes all but WireGuard's own packets.
    if ("not" in rule) return [{ table, from: undefined, isSelective: false }];
    const from = parseDestination(srclen === undefined ? src : `${src}/${srclen}`, family);
    return [{ table, from, isSelective: SELECTORS.some((selector) => selector in rule) }];
  });
}

export interface RouteTaken {
  /** The kernel's answer, for people. */
  readonly words: string;
  readonly device?: string | undefined;
  readonly gateway?: string | undefined;
  /** Undefined for the main table. */
  readonly table?: string | undefined;
}

/** The exit status of `ip route get` for an address that is unreachable. */
const KERNEL_REFUSED = 2;

/** Where the node would send a packet now, after all its rules and tables. */
export async function askRoute(address: Address): Promise<RouteTaken> {
  try {
    const [{ dev, gateway, table } = {}] = await ipJson(routesSchema, ["route", "get", formatAddress(address)]);
    const words = [gateway && `via ${gateway}`, dev && `dev ${dev}`, table && `table ${table}`];
    return {
      words: words.filter(Boolean).join(" "),
      device: dev,
      gateway,
      table: table === "main" ? undefined : table,
    };
  } catch (error) {
    if (exitStatusOf(error) !== KERNEL_REFUSED) throw error;
    return { words: messageOf(error) };
  }
}

export const isForwarding = (family: Family): boolean =>
  fs.readFileSync(`/proc/sys/net/${family === 4 ? "ipv4/ip_forward" : "ipv6/conf/all/forwarding"}`, "utf8").trim() !==
  "0";

export const hasBridgeNetfilter = (): boolean => fs.existsSync("/proc/sys/net/bridge/bridge-nf-call-iptables");

const neighboursSchema = z.array(z.object({ lladdr: text, state: z.optional(z.array(z.string())) }));

/** Has the kernel ask the link for the address, and tells whether an earlier request has been answered. */
export async function askLink(address: Address, device: string, netnsPath: string): Promise<boolean> {
  const target = [formatAddress(address), "dev", device];
  const known = await ipJson(neighboursSchema, ["neigh", "show", "nud", "all", "to", ...target], { netnsPath });
  if (known.some(({ lladdr, state }) => lladdr !== undefined || state?.includes("NOARP"))) return true;
  await ip(["neigh", "replace", ...target, "use"], { netnsPath });
  return false;
}

/** `device` need not exist yet. Undefined when IPv6 is on for it. */
export function whyNoIpv6(device: string | undefined): "kernel" | "sysctl" | undefined {
  const settings = "/proc/sys/net/ipv6/conf";
  if (!fs.existsSync(settings)) return "kernel";
  const settingOf = (name = "default"): string | undefined =>
    bestEffort(() => fs.readFileSync(`${settings}/${name}/disable_ipv6`, "utf8").trim());
  return (settingOf(device) ?? settingOf() ?? "0") === "0" ? undefined : "sysctl";
}
