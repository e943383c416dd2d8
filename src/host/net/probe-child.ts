// The master of a macvlan or ipvlan cannot reach its children, so the probe asks from a temporary child of its own.
import fs from "node:fs";
import { messageOf } from "../../core/errors.ts";
import { bestEffort } from "../files.ts";
import { self, statusOf } from "../proc/identity.ts";
import { ip, ipBatch } from "./ip.ts";
import { nodeLinkNames } from "./links.ts";

const PREFIX = "hlgc-";

const remove = (name: string): Promise<string> => ip(["link", "delete", "dev", name]).catch(messageOf);

/** A call that was killed leaves its child behind. */
export async function removeAbandonedProbes(): Promise<void> {
  for (const name of nodeLinkNames()) {
    const pid = name.startsWith(PREFIX) ? Number(name.slice(PREFIX.length)) : NaN;
    if (pid === self().status.pid || (pid > 0 && !statusOf(pid))) await remove(name);
  }
}

const randomBelow = (limit: number): number => 1 + Math.floor(Math.random() * (limit - 1));

export async function withProbeChild<Result>(
  master: string,
  kind: string,
  use: (child: string) => Promise<Result>,
): Promise<Result> {
  const name = `${PREFIX}${self().status.pid}`;
  await removeAbandonedProbes();
  try {
    await ip(["link", "add", "link", master, "name", name, "type", kind, "mode", kind === "ipvlan" ? "l2" : "bridge"]);
    const ipv6 = `/proc/sys/net/ipv6/conf/${name}`;
    // Or a router's advertisement would give the node a route through it.
    bestEffort(() => fs.writeFileSync(`${ipv6}/accept_ra`, "0"));
    // Or it would answer for the node's addresses, and the neighbours would remember a MAC that is about to go.
    bestEffort(() => fs.writeFileSync(`/proc/sys/net/ipv4/conf/${name}/arp_ignore`, "8"));
    const hasIpv6 = bestEffort(() => fs.readFileSync(`${ipv6}/disable_ipv6`, "utf8"))?.trim() === "0";
    await ipBatch([
      // The address that the kernel would make is of no use for its first second.
      ...(hasIpv6
        ? [
            `addr add fe80::${randomBelow(0xffff).toString(16)}:${randomBelow(0xffff).toString(16)}/64 dev ${name} nodad`,
          ]
        : []),
      // With no address of its own it would ask in the node's name, to the same effect.
      `addr add 169.254.${randomBelow(169)}.${randomBelow(255)}/32 dev ${name} scope link`,
      `link set dev ${name} up`,
    ]);
    return await use(name);
  } finally {
    if (nodeLinkNames().has(name)) await remove(name);
  }
}
