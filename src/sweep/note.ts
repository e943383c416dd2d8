// What a sweep leaves in the store for the ADDs and sweeps that come after it.
import { netnsOf } from "../core/lease.ts";
import { NO_NETNS, type AddressInUse, type SweepNote } from "../core/sweep-note.ts";
import { callerKeysOf, SECOND_LOOK_SECONDS, visibilityKeyOf } from "../rules/due.ts";
import { isLost, presentInode } from "../rules/node-view.ts";
import type { Judgement } from "../rules/plan.ts";
import { whyNotTheNode } from "../rules/visibility.ts";
import { writeSweepNote } from "../store/notes.ts";
import { readRecord, type Store } from "../store/store.ts";
import type { Sweep } from "./hold.ts";
import type { Ledger } from "./ledger.ts";
import type { Look } from "./look.ts";
import { warningsOf } from "./report.ts";

const REMEMBERED_CALLERS = 4;

/** An operator who may not be on the node does not get to say what the node is. */
const speaksForNode = ({ view, plan }: Look): boolean => view.caller.kind !== "operator" || plan.problem === undefined;

/** A record says which node a lease belongs to, so a container that may be a stranger makes none. */
export const mayAdopt = (look: Look): boolean => speaksForNode(look) && whyNotTheNode(look.view) === undefined;

const isSettled = (ledger: Ledger, lease: Judgement): boolean =>
  ["freed", "restored"].includes(ledger.outcomeOf(lease));

/** The sandboxes that are in use, and that the sweep has neither fenced nor given a lease. */
export const stillLeaseless = ({ judgements, displaced }: Look["plan"], ledger: Ledger): Judgement[] =>
  [...judgements, ...displaced].filter((lease) => isLost(lease) && !isSettled(ledger, lease));

export function addressesInUse({ plan }: Look, ledger: Ledger): AddressInUse[] {
  const useOf = (lease: Judgement): AddressInUse => ({
    address: lease.address,
    inode: presentInode(lease) ?? NO_NETNS,
  });
  const keyOf = ({ address, inode }: AddressInUse): string => `${address} ${inode}`;
  const all = [...plan.inventory.inUse, ...stillLeaseless(plan, ledger).map(useOf)];
  const uses = new Map(all.map((used) => [keyOf(used), used]));
  for (const lease of [...plan.judgements, ...plan.displaced]) {
    if (isSettled(ledger, lease) && presentInode(lease) !== undefined) uses.delete(keyOf(useOf(lease)));
  }
  return [...uses.values()];
}

/** Only a caller that can see its own pod's netns, and all others, can say that a veth leads to none of them. */
function untracedAfter({ view, plan, request }: Look): SweepNote["untraced"] {
  const isTrusted = plan.problem === undefined && netnsOf(request.add?.attachment.sandbox) !== undefined;
  const leadNowhere = new Set(
    view.links.filter(({ leadsTo }) => leadsTo === undefined).map(({ index }) => String(index)),
  );
  return Object.fromEntries([
    ...Object.entries(view.note?.untraced ?? {}).filter(([index]) => leadNowhere.has(index)),
    ...(isTrusted ? view.untraced.map(({ index, since }) => [index, since] as const) : []),
  ]);
}

export function writeNote(sweep: Sweep, store: Store, { isUnfinished }: { isUnfinished: boolean }): void {
  if (!speaksForNode(sweep)) return;
  const { view, plan, ledger } = sweep;
  const { note: earlier, self, node } = view;
  const attachment = sweep.request.add?.attachment;
  const callers = attachment ? callerKeysOf(attachment, self, node) : [];
  const repeat = plan.inventory.isWorthRepeating
    ? { inventoryDue: view.uptime + SECOND_LOOK_SECONDS, inventoryView: visibilityKeyOf(self, attachment) }
    : {};
  // An ADD that came during the look has a sandbox in the view, and a lease that the snapshot lacks.
  const isLeasedSince = ({ address, inode }: AddressInUse): boolean =>
    store.leased.has(address) && netnsOf(readRecord(store, address)?.sandbox)?.inode === inode;
  writeSweepNote(store, {
    node,
    isNodeUnconfirmed: whyNotTheNode(view) === undefined ? undefined : true,
    askers: [...new Set([...callers, ...(earlier?.askers ?? [])])].slice(0, REMEMBERED_CALLERS),
    inUse: addressesInUse(sweep, ledger).filter((used) => !isLeasedSince(used)),
    unrecordable: plan.judgements
      .filter((lease) => ledger.outcomeOf(lease) === "kept")
      .map(({ address }) => address)
      .filter((address) => store.leased.has(address) && !store.journal.has(address)),
    ...(view.isInventory ? repeat : { inventoryDue: earlier?.inventoryDue, inventoryView: earlier?.inventoryView }),
    isUnsettled: plan.inventory.isUnsettled || undefined,
    isUnfinished: isUnfinished || undefined,
    untraced: untracedAfter(sweep),
    displaced: stillLeaseless(plan, ledger).map(({ record }) => record),
    warnings: warningsOf(sweep),
  });
}
