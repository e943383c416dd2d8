// The node's neighbour table. The kernel asks the link for us, so no raw socket is needed.
import os from "node:os";
import { contains, parseAddress, parseCidr, spanOf } from "../../core/address.ts";
import { messageOf } from "../../core/errors.ts";
import { lacksHostEnd, type Wiring } from "../../core/setup.ts";
import type { LinkReply } from "../../rules/observations.ts";
import { sleep } from "../clock.ts";
import { bestEffort } from "../files.ts";
import { readProc } from "../proc/identity.ts";
import { hasArpEntry } from "../proc/parsers.ts";
import type { RunOptions } from "../tools.ts";
import { ip, ipBatch, isUsageError } from "./ip.ts";
import { nodeLinkNames } from "./links.ts";
import { withProbeChild } from "./probe-child.ts";

const REPLY_SECONDS = 0.06;
/** The table is the whole machine's, and holds 1,024 entries by default. */
const BATCH_SIZE = 256;
/** Another call's probe can delete an entry of ours before we have read it. */
const MOST_TRIES = 3;
const DISCARD_PORT = 9;

/** In these modes of a macvlan or an ipvlan, a question from one child does not reach the others. */
const UNASKABLE_MODES = ["private", "vepa", "passthru", "l3", "l3s"];

class ProbeImpossible extends Error {}

/** IPv4 only: IPv6's table is not in /proc. */
export const hasNeighbour = (address: string): boolean =>
  hasArpEntry(bestEffort(() => readProc("self/net/arp")) ?? "", address);

/** Or the address's next owner is unreachable until the old entry expires. */
export async function forgetNeighbours(addresses: readonly string[], options?: RunOptions): Promise<void> {
  await ipBatch(
    addresses.map((address) => `neigh flush to ${address}`),
    options,
  );
}

/** The rest of each entry's line, by address. */
async function entriesOn(device: string): Promise<Map<string, string>> {
  const listed = await ip(["neigh", "show", "nud", "all", "dev", device]);
  return new Map(Array.from(listed.matchAll(/^(\S+) (.*)$/gm), ([, address = "", rest = ""]) => [address, rest]));
}

/** Before iproute2 5.16, only traffic makes the kernel ask. An empty datagram does, where the device holds the subnet. */
async function sendDatagrams(device: string, addresses: readonly string[]): Promise<void> {
  const { createSocket } = await import("node:dgram");
  const subnets = (os.networkInterfaces()[device] ?? []).flatMap(({ cidr }) => parseCidr(cidr ?? "") ?? []).map(spanOf);
  const onLink = addresses.filter((text) => {
    const address = parseAddress(text);
    return address && subnets.some((subnet) => contains(subnet, address));
  });
  if (onLink.length === 0) {
    throw new ProbeImpossible(`ip is older than 5.16, and ${device} has no address in the subnet`);
  }
  // A socket for each: a datagram counts against its socket's buffer until the address is resolved.
  const send = (address: string): Promise<void> =>
    new Promise((resolve) => {
      const socket = createSocket(address.includes(":") ? "udp6" : "udp4");
      socket.on("error", () => resolve()).send("", DISCARD_PORT, address, () => socket.close(resolve));
    });
  await Promise.all(onLink.map(send));
}

async function removeEntries(device: string, addresses: readonly string[]): Promise<void> {
  if (addresses.length === 0) return;
  const input = addresses.map((address) => `neigh delete ${address} dev ${device}\n`).join("");
  // An entry can go by itself meanwhile, which `ip` reports as a failure.
  await ip(["-force", "-batch", "-"], { input }).catch(messageOf);
}

/** Adds the answers to `macs`, and resolves to the addresses that have to be asked again. */
async function askOnce(
  device: string,
  addresses: readonly string[],
  macs: Map<string, string>,
  isLastTry: boolean,
): Promise<string[]> {
  const before = await entriesOn(device);
  // An entry that somebody made by hand is theirs. Any other may be a dead pod's, so it goes first.
  const asked = addresses.filter((address) => !/PERMANENT|NOARP|extern_learn/.test(before.get(address) ?? ""));
  await removeEntries(
    device,
    asked.filter((address) => before.has(address)),
  );
  try {
    let canAskAll = true;
    await ipBatch(asked.map((address) => `neigh replace ${address} dev ${device} use`)).catch((error: unknown) => {
      if (!isUsageError(error)) throw error;
      canAskAll = false;
      return sendDatagrams(device, asked);
    });
    await sleep(REPLY_SECONDS);
    const after = await entriesOn(device);
    for (const address of asked) {
      const mac = /lladdr (\S+).* (?:REACHABLE|STALE|DELAY|PROBE)/.exec(after.get(address) ?? "")?.[1];
      if (mac !== undefined) macs.set(address, mac);
    }
    // An entry is FAILED after three seconds of silence, but also while another call deletes it.
    const isConclusive = isLastTry ? /lladdr|INCOMPLETE|FAILED/ : /lladdr|INCOMPLETE/;
    return asked.filter((address) => canAskAll && !isConclusive.test(after.get(address) ?? ""));
  } finally {
    await removeEntries(device, asked);
  }
}

async function askOn(device: string, addresses: readonly string[]): Promise<Map<string, string>> {
  const macs = new Map<string, string>();
  for (let from = 0; from < addresses.length; from += BATCH_SIZE) {
    let left: readonly string[] = addresses.slice(from, from + BATCH_SIZE);
    for (let tries = 0; left.length > 0; tries++) {
      if (tries === MOST_TRIES) throw new Error(`the neighbour entries on ${device} went before they could be read`);
      left = await askOnce(device, left, macs, tries === MOST_TRIES - 1);
    }
  }
  return macs;
}

/**
 * With rp_filter, a pod that has no default route on the link answers only a sender in its subnet. Before Linux 5.14 it
 * takes the subnet's own address for a broadcast address, so the child's link-local one asks first.
 */
async function askFromEach(
  child: string,
  addresses: readonly string[],
  senders: readonly string[],
): Promise<Map<string, string>> {
  const macs = await askOn(child, addresses);
  for (const sender of senders) {
    const silent = addresses.filter((address) => !address.includes(":") && !macs.has(address) && address !== sender);
    if (silent.length === 0) break;
    await ipBatch([`addr flush dev ${child} to 0.0.0.0/0`, `addr add ${sender}/32 dev ${child} scope link`]);
    for (const [address, mac] of await askOn(child, silent)) macs.set(address, mac);
  }
  return macs;
}

async function defaultRouteDevice(): Promise<string | undefined> {
  return / dev (\S+)/.exec(await ip(["route", "show", "default"]))?.[1];
}

/** The MAC that answers for each address. A link that does not exist has nobody on it. */
export async function askLink(
  wiring: Wiring,
  addresses: readonly string[],
  senders: readonly string[],
): Promise<LinkReply> {
  try {
    const device = wiring.device ?? (await defaultRouteDevice());
    if (device === undefined || !nodeLinkNames().has(device)) return { macs: new Map() };
    if (/[#"'\\]/.test(device)) throw new ProbeImpossible(`ip cannot name the link ${device} in a batch`);
    if (!lacksHostEnd(wiring)) return { macs: await askOn(device, addresses) };
    if (UNASKABLE_MODES.includes(wiring.mode ?? "")) {
      throw new ProbeImpossible(`a ${wiring.kind} in mode ${wiring.mode ?? ""} cannot be asked`);
    }
    const ask = (child: string): Promise<Map<string, string>> => askFromEach(child, addresses, senders);
    return { macs: await withProbeChild(device, wiring.kind, ask) };
  } catch (error) {
    return { problem: messageOf(error), outcome: error instanceof ProbeImpossible ? "impossible" : "failed" };
  }
}
