// What the latest sweep left in the store for the ADDs and sweeps that come after it.
import * as z from "zod/mini";
import { nodeSchema, recordSchema } from "./lease.ts";

/** The inode of an address that only the link or a route told of. */
export const NO_NETNS = 0;

export const sweepNoteSchema = z.object({
  /** The node as its ADDs see it. Leases with no record are taken to be this node's. */
  node: nodeSchema,
  /** `node` is a container that may not be the node, so the next caller says anew what the node is. */
  isNodeUnconfirmed: z.optional(z.boolean()),
  /** The runtimes (`PID.start`) and other host namespaces whose first ADD has swept. */
  askers: z.array(z.string()),
  /** Addresses in use without their lease. */
  inUse: z.array(z.object({ address: z.string(), inode: z.number() })),
  /** Lease files that could not be recorded. They are not news to every ADD. */
  unrecordable: z.array(z.string()),
  /** An inventory that could not see everything is repeated at this uptime. */
  inventoryDue: z.optional(z.number()),
  /** What that inventory's caller could see. One who may see more repeats it at once. */
  inventoryView: z.optional(z.string()),
  /** A sandbox is not accounted for, and the range could not be probed whole. Each ADD probes its own address. */
  isUnsettled: z.optional(z.boolean()),
  /** The sweep is still at work, or it was killed. */
  isUnfinished: z.optional(z.boolean()),
  /** By link index: the uptime since which that veth has led to a netns that cannot be found. */
  untraced: z.optional(z.record(z.string(), z.number())),
  /** Sandboxes whose address is leased to another, and whose records therefore have no line of their own. */
  displaced: z.optional(z.array(recordSchema)),
  /** What went wrong in the sweep. The ADD that started it may have ended by then, so `doctor` shows them. */
  warnings: z.optional(z.array(z.string())),
});

export type SweepNote = z.output<typeof sweepNoteSchema>;
export type AddressInUse = SweepNote["inUse"][number];

/** All but `node` and the fact that there is a note is true only of the boot that wrote it. */
export const ofBoot = (note: SweepNote | undefined, boot: string): SweepNote | undefined =>
  note?.node.boot === boot ? note : undefined;
