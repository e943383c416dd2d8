// Why a caller may not see what a lease's ADD saw. Such a caller frees nothing that it cannot see.
import type { NodeIdentity, Sandbox } from "../core/lease.ts";
import type { SweepNote } from "../core/sweep-note.ts";
import type { Caller } from "./evidence.ts";
import type { NodeView, ObservedLease } from "./node-view.ts";

const INITIAL_PID_NAMESPACE = "4026531836";
const IF_THE_NODE = "if this container is the node, run `host-local-gc sweep --assume-node`";

export const seesEveryProcess = ({ init }: NodeIdentity): boolean => init.startsWith(`${INITIAL_PID_NAMESPACE}-`);

export const assumesNode = (caller: Caller): boolean => caller.kind === "operator" && caller.assumesNode === true;

/** An ADD has shown which PID 1 and which host netns are the node's. */
export const isNodeConfirmed = (note: SweepNote | undefined): note is SweepNote =>
  note !== undefined && note.isNodeUnconfirmed !== true;

/** The first ADD of a boot says what the node is, so that a later caller in a narrower view is known for one. */
export function referenceNode(self: NodeIdentity, note: SweepNote | undefined, caller: Caller): NodeIdentity {
  if (!isNodeConfirmed(note) || assumesNode(caller)) return self;
  return note.node.hostNetns === self.hostNetns && seesEveryProcess(self) ? self : note.node;
}

/** A node container that has restarted (kind, k3d) looks just like a stranger that shares the node's files. */
export function mismatchWith({ self, caller }: NodeView, recorded: NodeIdentity): string | undefined {
  if (recorded.boot !== self.boot || assumesNode(caller)) return undefined;
  if (recorded.hostNetns !== self.hostNetns) {
    return `it was recorded in another host network namespace, whose links cannot be seen from here; ${IF_THE_NODE}`;
  }
  if (recorded.init === self.init || seesEveryProcess(self)) return undefined;
  return `it was recorded under another PID 1, whose processes cannot be seen from here; ${IF_THE_NODE}`;
}

const folderOf = (path: string): string => path.slice(0, path.lastIndexOf("/"));

/** `own` is what the caller found at its own CNI_NETNS. Where mounts do not reach it, that is a plain file or nothing. */
function pathProblem(own: Sandbox | undefined, leasePath: string | undefined): string | undefined {
  if (!own || leasePath === undefined) return undefined;
  const isBlind = own.kind === "missing" || (own.kind === "file" && folderOf(own.path) === folderOf(leasePath));
  return isBlind ? `this call's own netns ${own.path} cannot be seen, so a missing path proves nothing` : undefined;
}

/** While no ADD has shown what the node is, the caller's own place decides. A plugin has its runtime's netns. */
export function placeProblem({ caller, note, place }: NodeView, written = Infinity): string | undefined {
  if (isNodeConfirmed(note) || assumesNode(caller)) return undefined;
  if (caller.kind === "operator" && place.problem !== undefined) return place.problem;
  // Both times are the wall clock's, which here can only keep a lease.
  if (!place.isContainer || written >= place.startedAt) return undefined;
  return `this call runs in a container that is younger than the lease, so the node's processes may be hidden; ${IF_THE_NODE}`;
}

/** A record that our own ADD made in this boot says where the lease belongs. Of any other, only its age tells. */
export function writtenAt({ self }: NodeView, { lease, record, cache }: ObservedLease): number | undefined {
  const isOwn = record.origin === "add" && record.node.boot === self.boot;
  return isOwn ? undefined : (lease.file?.modified ?? cache?.modified ?? 0);
}

export function whyHidden(view: NodeView, lease: ObservedLease): string | undefined {
  const { record, isPresent } = lease;
  const hasMissingPath = record.node.boot === view.self.boot && isPresent.seen === "no";
  const written = writtenAt(view, lease);
  return (
    mismatchWith(view, record.node) ??
    (hasMissingPath ? pathProblem(view.ownSandbox, record.sandbox?.path) : undefined) ??
    (written === undefined ? undefined : placeProblem(view, written))
  );
}

/** Why the caller may not be the node at all. */
export function whyNotTheNode(view: NodeView): string | undefined {
  const files = view.leases.filter(({ lease }) => lease.file);
  const oldest = files.reduce((time, lease) => Math.min(time, writtenAt(view, lease) ?? Infinity), Infinity);
  return placeProblem(view, oldest);
}

/** Why some of the node may have gone unseen. */
export const viewProblemOf = (view: NodeView): string | undefined =>
  mismatchWith(view, view.node) ?? whyNotTheNode(view) ?? view.processProblem ?? view.holderProblem ?? view.wireProblem;
