// Parsers for the text of /proc files.
import { formatAddress } from "../../core/address.ts";

export interface ProcessStatus {
  readonly pid: number;
  readonly state: string;
  readonly parent: number;
  readonly threads: number;
  readonly start: number;
}

/** The name in brackets is the process's own choice, and may hold brackets, spaces and line breaks. */
export function parseStat(text: string): ProcessStatus | undefined {
  const fields = text.slice(text.lastIndexOf(")") + 2).split(" ");
  const [pid, parent, threads, start] = [parseInt(text), Number(fields[1]), Number(fields[17]), Number(fields[19])];
  if (![pid, parent, threads, start].every(Number.isSafeInteger)) return undefined;
  return { pid, state: fields[0] ?? "", parent, threads, start };
}

export function environmentValue(environ: string, name: string): string | undefined {
  const at = `\0${environ}`.indexOf(`\0${name}=`);
  return at < 0 ? undefined : environ.slice(at + name.length + 1).split("\0", 1)[0];
}

/** The 4026531840 of `net:[4026531840]`. */
export function namespaceInode(link: string, type: string): number | undefined {
  const inode = link.startsWith(`${type}:[`) ? parseInt(link.slice(type.length + 2)) : NaN;
  return Number.isSafeInteger(inode) ? inode : undefined;
}

export function parseNetnsMounts(mountinfo: string): { inode: number; mountPoint: string }[] {
  return mountinfo.split("\n").flatMap((line) => {
    if (!line.includes(" - nsfs ")) return [];
    const [, , , root = "", escaped = ""] = line.split(" ", 5);
    const inode = namespaceInode(root, "net");
    const mountPoint = escaped.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(parseInt(octal, 8)));
    return inode === undefined ? [] : [{ inode, mountPoint }];
  });
}

/** The IPv4 addresses that a netns holds: the leaves with a `/32 host LOCAL` route. */
export function parseFibTrie(text: string): string[] {
  const addresses = new Set<string>();
  const [local, leaf] = ["/32 host LOCAL", "|-- "];
  for (let from = 0, at = text.indexOf(local); at >= 0; from = at, at = text.indexOf(local, at + 1)) {
    const before = text.slice(from, at);
    const start = before.lastIndexOf(leaf);
    if (start >= 0) addresses.add(before.slice(start + leaf.length, before.indexOf("\n", start)));
  }
  return [...addresses];
}

export function parseIfInet6(text: string): string[] {
  return (text.match(/^[0-9a-f]{32}(?= )/gm) ?? []).map((hex) =>
    formatAddress({ family: 6, value: BigInt(`0x${hex}`) }),
  );
}

export function parseLinkNames(netDev: string): string[] {
  return netDev
    .split("\n")
    .slice(2)
    .filter((line) => line.includes(":"))
    .map((line) => line.slice(0, line.indexOf(":")).trim());
}

/** The inode of the kernel's own routing socket: made with the netns, and never reused within a boot. */
export function parseKernelSocket(netlink: string): string | undefined {
  return /^\S+ +0 +0 +(?:\S+ +){6}(\d+) *\n/m.exec(netlink)?.[1];
}

/** Any user can forge a line, with a line break in the name of a socket. So one inode may come with several paths. */
export function parseListeningSockets(netUnix: string): [inode: string, path: string][] {
  const listening = netUnix.matchAll(/^\S+ \S+ \S+ 00010000 0001 \S+ +(\d+) (\/.*)$/gm);
  return Array.from(listening, ([, inode = "", path = ""]) => [inode, path]);
}

/** Whether /proc/net/arp has an entry for the address that is complete and not permanent. */
export function hasArpEntry(arp: string, address: string): boolean {
  return arp
    .split(`\n${address} `)
    .slice(1)
    .some((rest) => /^ *\S+ +0x2 /.test(rest));
}
