// Judges a network's leases. It takes no lock, and frees and records nothing.
import { belongsTo, netnsOf } from "../core/lease.ts";
import { standingOfDeleted, type Standing } from "../rules/action.ts";
import type { Evidence } from "../rules/evidence.ts";
import { runningPlugin } from "../rules/owner-signs.ts";
import { isReclaimable, judge, judgeTogether, type Verdict } from "../rules/verdict.ts";
import { untracedVethsOf, vethsOf } from "../rules/wire-signs.ts";
import type { Session } from "../store/session.ts";
import { readStore } from "../store/store.ts";
import { Budget, type Step } from "./budget.ts";
import { presentInode, type LeaseUnderReview } from "./collect/adopt.ts";
import { addAnswers, type ProbedLease } from "./collect/answers.ts";
import { collect, type Collection, type Errand } from "./collect/collect.ts";
import { askRuntimes, type Listed } from "./collect/listed.ts";
import { isNodeConfirmed, readSigns } from "./collect/signs.ts";
import { addedAt } from "./collect/survey.ts";
import { findDoubt, takeInventory, type Inventory } from "./inventory.ts";
import { takeSnapshot, type Snapshot } from "./snapshot.ts";

export interface Judgement extends LeaseUnderReview {
  readonly evidence: Evidence;
  readonly verdict: Verdict;
  readonly standing: Standing;
}

export interface Assessment extends Collection {
  /** One for each address that is leased, or whose deleted lease still guards it. */
  readonly judgements: readonly Judgement[];
  /** Sandboxes that have lost their address to one of the above. */
  readonly displaced: readonly Judgement[];
  /** Leases whose deletion stands. */
  readonly released: readonly Judgement[];
  readonly inventory: Inventory;
  readonly inUse: Inventory["inUse"];
  /** Why some of the node may have gone unseen. */
  readonly problem: string | undefined;
}

export const within = (session: Session, budget: Budget, step: Step): Session => ({
  ...session,
  host: session.host.limitedBy(budget.isOver(step)),
});

/** Only libcni's cache knows of it. */
export const isLost = ({ lease }: LeaseUnderReview): boolean => !lease.file && !lease.record;

export const sandboxKeyOf = ({ lease }: LeaseUnderReview): string =>
  lease.containerId === "" ? lease.address : `${lease.containerId} ${lease.ifname}`;

export function bySandbox<Item extends LeaseUnderReview>(items: readonly Item[]): Map<string, Item[]> {
  const groups = new Map<string, Item[]>();
  for (const item of items) if (!groups.get(sandboxKeyOf(item))?.push(item)) groups.set(sandboxKeyOf(item), [item]);
  return groups;
}

function viewProblem(collection: Collection): string | undefined {
  const { session, survey, reviews, node } = collection;
  const oldest = reviews.reduce((time, { lease }) => Math.min(time, lease.file?.modified ?? Infinity), Infinity);
  return (
    collection.blindSpotOf(node) ??
    (isNodeConfirmed(collection) ? undefined : session.host.vantageProblem(oldest)) ??
    survey.scans.find(({ problem }) => problem !== undefined)?.problem ??
    survey.holderProblem ??
    survey.wireProblem
  );
}

function standingOf(probed: ProbedLease, evidence: Evidence, { survey, snapshot, attachment }: Collection): Standing {
  const { lease, cache, isPresent, isSilent } = probed;
  if (lease.file) return "file";
  // An old cache entry is not brought back to life by whoever has its address now.
  const ownVeths = vethsOf(survey.links, { ...probed, address: "" });
  if (isLost(probed) && isPresent.seen === "no" && ownVeths.length === 0) return "unused";
  // The same interface of the same netns is being added again, so its veth is the new one.
  const inode = presentInode(probed);
  const isAddedAgain =
    attachment && belongsTo(lease, attachment) && inode !== undefined && inode === netnsOf(attachment.sandbox)?.inode;
  if (isAddedAgain && !survey.carriers.has(lease.address)) return "unused";
  return standingOfDeleted(evidence, {
    isDirectoryLost: snapshot.isDirectoryUnknown,
    isCached: cache !== undefined,
    runningVerb: runningPlugin(survey.scans, lease.containerId)?.plugin?.command,
    isSilent,
    mayBeUntraced: !isSilent && untracedVethsOf(survey, probed, addedAt(probed)).length > 0,
  });
}

function judgeAll(leases: readonly ProbedLease[], listed: readonly Listed[], collection: Collection): Judgement[] {
  const alone = leases.flatMap((probed, index): Judgement[] => {
    const answer = listed[index];
    if (!answer) return [];
    const { listedBy, ...fromRuntime } = answer;
    const evidence = { ...probed.signs, ...fromRuntime };
    const standing = standingOf(probed, evidence, collection);
    return [
      { ...probed, record: { ...probed.record, listedBy }, evidence, verdict: judge(probed.lease, evidence), standing },
    ];
  });
  const groups = bySandbox(alone.filter(({ standing }) => standing !== "unused"));
  return alone.map((judgement) => {
    const siblings = groups.get(sandboxKeyOf(judgement)) ?? [];
    return { ...judgement, verdict: judgeTogether(judgement.verdict, siblings) };
  });
}

/** An address belongs to its lease. Failing that, it goes to the newest sandbox on it that lives. */
function sortByClaim(all: readonly Judgement[]): Pick<Assessment, "judgements" | "displaced" | "released"> {
  const standing = all.filter(
    (judgement) => judgement.standing !== "unused" && (!isLost(judgement) || judgement.standing === "in-use"),
  );
  const rank = (judgement: Judgement): number => (isLost(judgement) ? 1 + Number(isReclaimable(judgement.verdict)) : 0);
  const holders = new Map<string, Judgement>();
  const displaced: Judgement[] = [];
  for (const judgement of standing.sort((one, other) => rank(one) - rank(other))) {
    if (holders.has(judgement.address)) displaced.push(judgement);
    else holders.set(judgement.address, judgement);
  }
  return {
    judgements: [...holders.values()],
    displaced,
    released: all.filter((judgement) => judgement.standing === "unused"),
  };
}

export interface Review extends Errand {
  readonly budget: Budget;
  /** The findings are for showing, so no more of the link is asked than the verdicts need. */
  readonly isOnlyLooking?: boolean;
}

export async function assess(session: Session, snapshot: Snapshot, review: Review): Promise<Assessment> {
  const { budget, caller, occasion, attachment, shortageOf } = review;
  const errand = { caller, occasion, attachment, shortageOf };
  const collection = await collect(within(session, budget, "look"), snapshot, errand);
  const { note, isInventory } = snapshot;
  const mayHaveUnleased = isInventory || note?.isUnsettled === true || (note?.inUse.length ?? 0) > 0;
  const sandboxDoubt = mayHaveUnleased ? await findDoubt(collection) : undefined;
  const problem = viewProblem(collection);
  const signed = readSigns(collection);

  const asking = within(session, budget, "ask");
  const askLink = async (): Promise<[Inventory, ProbedLease[]]> => [
    await takeInventory(asking, collection, {
      viewProblem: problem,
      sandboxDoubt,
      mayProbeRange: !review.isOnlyLooking,
    }),
    await addAnswers(asking, signed, collection),
  ];
  const [listed, [inventory, probed]] = await Promise.all([askRuntimes(asking.host, signed, collection), askLink()]);
  return {
    ...collection,
    ...sortByClaim(judgeAll(probed, listed, collection)),
    inventory,
    inUse: inventory.inUse,
    problem,
  };
}

/** What a sweep by an operator would find. `refused` is an ADD that cannot sweep for itself. */
export function inspect(
  session: Session,
  store = readStore(session.paths),
  budget = Budget.unlimited(),
  refused?: Pick<Errand, "attachment" | "shortageOf">,
): Promise<Assessment> {
  const review: Review = { caller: { kind: "operator" }, occasion: "request", budget, isOnlyLooking: true };
  return assess(session, takeSnapshot(session, store), { ...review, ...refused }).finally(() => session.host.close());
}
