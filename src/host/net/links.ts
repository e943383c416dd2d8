// The links of a netns, and where those of the node lead.
import fs from "node:fs";
import { formatCidr, isCanonical } from "../../core/address.ts";
import { exitStatusOf } from "../../core/errors.ts";
import type { Link } from "../../rules/observations.ts";
import { bestEffort } from "../files.ts";
import { isInUserNamespace, ownNetns, readProc } from "../proc/identity.ts";
import { parseLinkNames } from "../proc/parsers.ts";
import { readInterfaces, type Interface } from "./interfaces.ts";
import { ip } from "./ip.ts";

function toLink({ name, index, kind, mac, master, peerIndex, addresses }: Interface): Link {
  return {
    name,
    index,
    kind,
    mac,
    master,
    peerIndex,
    leadsTo: undefined,
    cidrs: addresses.map(formatCidr),
    routed: [],
  };
}

const canEnter = (netnsPath: string): Promise<boolean> =>
  ip(["-V"], { netnsPath }).then(
    () => true,
    () => false,
  );

/** A rootless runtime inherits the mounts of root's namespaces. One that it may not enter has no link of its. */
export async function linksIn(netnsPath: string): Promise<Link[]> {
  try {
    return (await readInterfaces({ netnsPath })).map(toLink);
  } catch (error) {
    const mayBeForbidden = exitStatusOf(error) !== undefined && isInUserNamespace();
    // Entering our own netns shows that the tools work.
    if (mayBeForbidden && !(await canEnter(netnsPath)) && (await canEnter("/proc/self/ns/net"))) return [];
    throw error;
  }
}

/** Links name their peer's netns by a small ID. One call resolves all those that are mounted in /run/netns. */
async function inodesByNetnsId(): Promise<Map<number, number>> {
  const nsfs = ownNetns().dev;
  const identify = (name: string): fs.Stats | undefined => bestEffort(() => fs.statSync(`/var/run/netns/${name}`));
  const before = new Map(
    (bestEffort(() => fs.readdirSync("/var/run/netns")) ?? []).map((name) => [name, identify(name)]),
  );
  const listed = before.size > 0 ? await ip(["netns", "list"]) : "";
  const inodes = new Map<number, number>();
  for (const [, name = "", id] of listed.matchAll(/^(.+) \(id: (\d+)\)$/gm)) {
    const stats = identify(name);
    if (stats?.dev === nsfs && stats.ctimeMs === before.get(name)?.ctimeMs) inodes.set(Number(id), stats.ino);
  }
  return inodes;
}

/** By device. `ip` drops the routes outside `subnets` itself, which on a large table is much the faster. */
async function singleAddressRoutes(subnets: readonly string[]): Promise<Map<string, string[]>> {
  const routes = new Map<string, string[]>();
  for (const subnet of subnets) {
    const family = subnet.includes(":") ? "-6" : "-4";
    const listed = await ip([family, "route", "show", "table", "all", "root", subnet]);
    for (const [, address = "", device = ""] of listed.matchAll(/^([\da-f.:]+) dev (\S+)/gm)) {
      if (isCanonical(address) && !routes.get(device)?.push(address)) routes.set(device, [address]);
    }
  }
  return routes;
}

/** `subnets` are those whose routes matter. */
export async function nodeLinks(subnets: readonly string[]): Promise<Link[]> {
  const interfaces = await readInterfaces();
  const veths = interfaces.filter((link) => link.peerNetnsId !== undefined);
  const [inodes, routes] = await Promise.all([
    veths.length > 0 ? inodesByNetnsId() : undefined,
    veths.some((link) => link.master === undefined) ? singleAddressRoutes(subnets) : undefined,
  ]);
  return interfaces.map((link) => ({
    ...toLink(link),
    leadsTo: link.peerNetnsId === undefined ? undefined : inodes?.get(link.peerNetnsId),
    routed: routes?.get(link.name) ?? [],
  }));
}

/** Cheap enough to poll. */
export const nodeLinkNames = (): Set<string> => new Set(parseLinkNames(readProc("self/net/dev")));
