import * as z from "zod/mini";
import type { ToolEnvironment } from "./setup.ts";

/** Whom a lease file names. `ifname` is empty in host-local's oldest files, and both are in a torn one. */
export interface Owner {
  readonly containerId: string;
  readonly ifname: string;
}

const podSchema = z.object({ namespace: z.string(), name: z.string(), uid: z.string() });

/** Start times count clock ticks since boot. With the PID, one names a process for the whole boot. */
const processSchema = z.object({ pid: z.number(), start: z.number(), executable: z.string() });

/** Inode numbers are reused at once, so each kind of netns has a second mark. `socket` is its kernel socket's inode. */
const netnsSchema = z.union([
  z.object({ kind: z.literal("mount"), path: z.string(), inode: z.number(), ctime: z.number() }),
  z.object({
    kind: z.literal("process"),
    path: z.string(),
    inode: z.number(),
    pid: z.number(),
    start: z.number(),
    socket: z.optional(z.string()),
    /** The mount of procfs that `pid` is in, when that is not /proc. */
    proc: z.optional(z.string()),
  }),
]);

/** What CNI_NETNS named. `missing` is a CRI sandbox's path that was not there; `vm` is anything unwatchable. */
const sandboxSchema = z.union([netnsSchema, z.object({ kind: z.enum(["file", "missing", "vm"]), path: z.string() })]);

/** `init` names PID 1, and `hostNetns` the caller's network namespace. */
export const nodeSchema = z.object({ boot: z.string(), init: z.string(), hostNetns: z.string() });

export const recordSchema = z.object({
  containerId: z.string(),
  ifname: z.string(),
  /** Names the lease's hard link, and so tells this lease from any later one at its address. */
  token: z.string().check(z.regex(/^[a-z0-9]{1,32}$/)),
  /** `add`: made here. `cache`: host-local's, located by libcni's cache. `seen`: host-local's, and no more is known. */
  origin: z.enum(["add", "cache", "seen"]),
  sandbox: z.optional(sandboxSchema),
  node: nodeSchema,
  /** Seconds since boot at the ADD, or when the lease was first seen. */
  uptime: z.number(),
  /** The same moment on the clock that stops while the machine is suspended. */
  awake: z.optional(z.number()),
  /** Its file is empty, and was made in the boot that first saw it. */
  isReserved: z.optional(z.boolean()),
  cri: z.boolean(),
  pod: z.optional(podSchema),
  asker: z.optional(processSchema),
  cniPath: z.optional(z.string()),
  /** Names the note that has the ADD's wiring, tools and runtime. */
  setup: z.optional(z.string()),
  /** The CRI socket that listed a sandbox whose ADD named no runtime. It has to answer from then on. */
  listedBy: z.optional(z.string()),
  /** The netns path of this ID's earlier sandbox, whose DEL may still come. */
  replaces: z.optional(z.string()),
  /** A sweep could not settle the lease. The next look is due at this uptime, or when its netns or its file goes. */
  doubt: z.optional(
    z.object({ boot: z.string(), until: z.number(), hadSandbox: z.boolean(), wasDeleted: z.optional(z.boolean()) }),
  ),
});

export type Pod = z.output<typeof podSchema>;
export type ProcessIdentity = z.output<typeof processSchema>;
export type Netns = z.output<typeof netnsSchema>;
export type Sandbox = z.output<typeof sandboxSchema>;
export type NodeIdentity = z.output<typeof nodeSchema>;
export type LeaseRecord = z.output<typeof recordSchema>;

export interface Lease extends Owner {
  readonly address: string;
  /** The file as it was read, or undefined for a lease whose file was deleted under a sandbox. */
  readonly file: LeaseFile | undefined;
  readonly record: LeaseRecord | undefined;
}

export interface LeaseFile {
  readonly inode: string;
  readonly modified: number;
  readonly text: string;
  /** Why the file could not be read. */
  readonly problem?: string;
}

/** What an ADD says of itself. */
export interface Attachment extends Owner {
  readonly sandbox: Sandbox;
  readonly isCri: boolean;
  readonly pod: Pod | undefined;
  /** The calling runtime: the nearest ancestor that is no CNI plugin. */
  readonly asker: ProcessIdentity | undefined;
  readonly cniPath: string;
  readonly environment: ToolEnvironment;
}

export const TICKS_PER_SECOND = 100;

export const leaseText = ({ containerId, ifname }: Owner): string =>
  ifname === "" ? containerId : `${containerId}\r\n${ifname}`;

export function parseLeaseText(text: string): Owner {
  const trimmed = /^\0*$/.test(text) ? "" : text.trim();
  const lineBreak = trimmed.indexOf("\r\n");
  if (lineBreak < 0) return { containerId: trimmed, ifname: "" };
  return { containerId: trimmed.slice(0, lineBreak), ifname: trimmed.slice(lineBreak + 2) };
}

export function isSameOwner(one: Owner, other: Owner): boolean {
  return one.containerId === other.containerId && one.ifname === other.ifname;
}

/** As host-local reads it: a lease with no interface name belongs to every interface of its container. */
export function belongsTo(lease: Owner, owner: Owner): boolean {
  return lease.containerId === owner.containerId && (lease.ifname === owner.ifname || lease.ifname === "");
}

export const isRuntimeId = (containerId: string): boolean => /^[0-9a-f]{64}$/.test(containerId);

/** People reserve an address by making a file of that name, empty or with a word in it. */
export function isReservation({ containerId, ifname, sandbox, isReserved = false }: LeaseRecord): boolean {
  return containerId === "" ? isReserved : !sandbox && ifname === "" && !isRuntimeId(containerId);
}

/** Tells a lease from any earlier or later one at its address. */
export const fingerprintOf = ({ address, file, record }: Lease): string =>
  JSON.stringify([address, file?.inode, file?.modified, file?.text, record?.token]);

export function netnsOf(sandbox: Sandbox | undefined): Netns | undefined {
  return sandbox?.kind === "mount" || sandbox?.kind === "process" ? sandbox : undefined;
}

export function podName(pod: Pod | undefined): string | undefined {
  if (!pod?.name) return undefined;
  return pod.namespace ? `${pod.namespace}/${pod.name}` : pod.name;
}
