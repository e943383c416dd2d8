// What a sweep leaves for the ADDs and sweeps that come after it.
import { netnsOf } from "../core/lease.ts";
import type { SweepNote } from "../store/notes.ts";
import type { Store } from "../store/store.ts";
import { presentInode } from "./collect/adopt.ts";
import { SECOND_LOOK_SECONDS } from "./free.ts";
import { NO_NETNS } from "./inventory.ts";
import { isLost, sandboxKeyOf, type Assessment, type Judgement } from "./judge.ts";
import type { Outcome } from "./outcome.ts";
import { callerKeysOf } from "./quick-look.ts";
import { viewOf } from "./snapshot.ts";

const REMEMBERED_CALLERS = 4;

const keyOf = (judgement: Judgement): string => `${judgement.address} ${sandboxKeyOf(judgement)}`;

/** The sandboxes that are in use, and that the sweep neither fenced nor gave a lease. */
function stillLeaseless({ judgements, displaced }: Assessment, outcomes: readonly Outcome[]): Judgement[] {
  const settled = new Set(outcomes.map(keyOf));
  return [...judgements, ...displaced].filter((judgement) => isLost(judgement) && !settled.has(keyOf(judgement)));
}

export function inUseAfter(assessment: Assessment, outcomes: readonly Outcome[]): SweepNote["inUse"] {
  const useOf = (judgement: Judgement): SweepNote["inUse"][number] => ({
    address: judgement.address,
    inode: presentInode(judgement) ?? NO_NETNS,
  });
  const uses = new Map(
    [...assessment.inUse, ...stillLeaseless(assessment, outcomes).map(useOf)].map((used) => [
      `${used.address} ${used.inode}`,
      used,
    ]),
  );
  for (const { address, inode } of outcomes.filter(({ action }) => action !== "kept").map(useOf)) {
    if (inode !== NO_NETNS) uses.delete(`${address} ${inode}`);
  }
  return [...uses.values()];
}

/** Only a caller that can see its own pod's netns, and all others, can say that a veth leads to none of them. */
function untracedAfter({ survey, snapshot, problem, attachment }: Assessment): SweepNote["untraced"] {
  const isTrusted = problem === undefined && netnsOf(attachment?.sandbox) !== undefined;
  const earlier = Object.entries(snapshot.note?.untraced ?? {}).filter(([index]) =>
    survey.links.some((link) => String(link.index) === index && link.leadsTo === undefined),
  );
  return Object.fromEntries([
    ...earlier,
    ...(isTrusted ? survey.untraced.map(({ index, since }) => [index, since] as const) : []),
  ]);
}

export function noteAfter(
  store: Store,
  assessment: Assessment,
  outcomes: readonly Outcome[],
  isCutShort: boolean,
): SweepNote {
  const { session, snapshot, node, attachment, inventory, judgements } = assessment;
  const earlier = snapshot.note;
  const current = session.host.identity();
  const secondLook = session.host.uptime() + SECOND_LOOK_SECONDS;
  const callers = attachment ? callerKeysOf(attachment, current, node) : [];
  const repeat = inventory.isWorthRepeating
    ? { inventoryDue: secondLook, inventoryView: viewOf(current, attachment) }
    : {};
  // A record with no file would send every ADD into another sweep. One that a wider view can judge should.
  const isLeftOpen = judgements.some(
    ({ address, standing }) => standing !== "hidden" && store.journal.has(address) && !store.leased.has(address),
  );
  return {
    node,
    askers: [...new Set([...callers, ...(earlier?.askers ?? [])])].slice(0, REMEMBERED_CALLERS),
    inUse: inUseAfter(assessment, outcomes),
    unrecordable: judgements
      .map(({ address }) => address)
      .filter((address) => store.leased.has(address) && !store.journal.has(address)),
    ...(snapshot.isInventory ? repeat : { inventoryDue: earlier?.inventoryDue, inventoryView: earlier?.inventoryView }),
    isUnsettled: inventory.isUnsettled || undefined,
    restUntil: isCutShort || isLeftOpen ? secondLook : undefined,
    untraced: untracedAfter(assessment),
    displaced: stillLeaseless(assessment, outcomes).map(({ record }) => record),
  };
}
