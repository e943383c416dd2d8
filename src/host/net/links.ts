// The links of a netns, and where those of the node lead.
import fs from "node:fs";
import * as z from "zod/mini";
import { formatCidr, isCanonical } from "../../core/address.ts";
import { messageOf } from "../../core/errors.ts";
import { parseJson } from "../../core/text.ts";
import type { Link } from "../../rules/observations.ts";
import { bestEffort } from "../files.ts";
import { isInUserNamespace, ownNetns, readProc } from "../proc/identity.ts";
import { parseLinkNames } from "../proc/parsers.ts";
import { READER_ENVIRONMENT } from "../proc/reader.ts";
import type { IsOver } from "../tools.ts";
import { readInterfaces, type Interface } from "./interfaces.ts";
import { ip, runInNetns } from "./ip.ts";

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

/** A rootless runtime inherits the mounts of root's namespaces. One that it may not enter has no link of its. */
export async function linksIn(netnsPath: string, isOver: IsOver): Promise<Link[]> {
  try {
    return (await readInterfaces({ netnsPath, isOver })).map(toLink);
  } catch (error) {
    if (/(reassociate|setns).*not permitted/.test(messageOf(error)) && isInUserNamespace()) return [];
    throw error;
  }
}

/** Unlike its inode number, the kernel's socket in a netns is not reused. `program` is our own executable. */
export async function kernelSocketIn(netnsPath: string, program: string, isOver: IsOver): Promise<string | undefined> {
  const input = `${JSON.stringify({ task: "ownKernelSocket", items: [{ pid: 0 }] })}\n`;
  const answer = await runInNetns(netnsPath, [program], { input, env: READER_ENVIRONMENT, isOver });
  return z.object({ value: z.string() }).safeParse(parseJson(answer)).data?.value;
}

/** Links name their peer's netns by a small ID. One call resolves all those that are mounted in /run/netns. */
async function inodesByNetnsId(isOver: IsOver): Promise<Map<number, number>> {
  const nsfs = ownNetns().dev;
  const identify = (name: string): fs.Stats | undefined => bestEffort(() => fs.statSync(`/var/run/netns/${name}`));
  const before = new Map(
    (bestEffort(() => fs.readdirSync("/var/run/netns")) ?? []).map((name) => [name, identify(name)]),
  );
  const listed = before.size > 0 ? await ip(["netns", "list"], { isOver }) : "";
  const inodes = new Map<number, number>();
  for (const [, name = "", id] of listed.matchAll(/^(.+) \(id: (\d+)\)$/gm)) {
    const stats = identify(name);
    if (stats?.dev === nsfs && stats.ctimeMs === before.get(name)?.ctimeMs) inodes.set(Number(id), stats.ino);
  }
  return inodes;
}

/** By device. `ip` drops the routes outside `subnets` itself, which on a large table is much the faster. */
async function singleAddressRoutes(subnets: readonly string[], isOver: IsOver): Promise<Map<string, string[]>> {
  const routes = new Map<string, string[]>();
  for (const subnet of subnets) {
    const family = subnet.includes(":") ? "-6" : "-4";
    const listed = await ip([family, "route", "show", "table", "all", "root", subnet], { isOver });
    for (const [, address = "", device = ""] of listed.matchAll(/^([\da-f.:]+) dev (\S+)/gm)) {
      if (isCanonical(address) && !routes.get(device)?.push(address)) routes.set(device, [address]);
    }
  }
  return routes;
}

/** `subnets` are those whose routes matter. */
export async function nodeLinks(subnets: readonly string[], isOver: IsOver): Promise<Link[]> {
  const interfaces = await readInterfaces({ isOver });
  const veths = interfaces.filter((link) => link.peerNetnsId !== undefined);
  const [inodes, routes] = await Promise.all([
    veths.length > 0 ? inodesByNetnsId(isOver) : undefined,
    veths.some((link) => link.master === undefined) ? singleAddressRoutes(subnets, isOver) : undefined,
  ]);
  return interfaces.map((link) => ({
    ...toLink(link),
    leadsTo: link.peerNetnsId === undefined ? undefined : inodes?.get(link.peerNetnsId),
    routed: routes?.get(link.name) ?? [],
  }));
}

/** Cheap enough to poll. */
export const nodeLinkNames = (): Set<string> => new Set(parseLinkNames(readProc("self/net/dev")));
