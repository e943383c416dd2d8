// From one view of the node to what is done with each lease. The plan is data: `list` shows it, and a sweep carries it out.
import type { Network } from "../core/config.ts";
import { belongsTo, netnsOf } from "../core/lease.ts";
import { lacksHostEnd } from "../core/setup.ts";
import { NO_NETNS } from "../core/sweep-note.ts";
import { decide, stateOfDeleted, type Action, type FileState } from "./action.ts";
import type { Evidence } from "./evidence.ts";
import { takeInventory, type Inventory } from "./inventory.ts";
import { isLost, presentInode, sandboxKeyOf, type NodeView, type ObservedLease } from "./node-view.ts";
import { evidenceOn } from "./signs.ts";
import { isReclaimable, judge, judgeTogether, type Verdict } from "./verdict.ts";
import { indexView, type ViewIndex } from "./view-index.ts";
import { viewProblemOf } from "./visibility.ts";
import { namedVethsOf, untracedVethsOf } from "./wire-signs.ts";

/** The one type that carries a lease through a sweep. */
export interface Judgement extends ObservedLease {
  readonly evidence: Evidence;
  readonly verdict: Verdict;
  readonly fileState: FileState;
  readonly action: Action;
}

export interface Plan {
  /** One for each address that is leased, or whose deleted lease still guards it. */
  readonly judgements: readonly Judgement[];
  /** Sandboxes that have lost their address to one of the above. */
  readonly displaced: readonly Judgement[];
  /** Leases whose deletion stands. */
  readonly released: readonly Judgement[];
  readonly inventory: Inventory;
  /** Why some of the node may have gone unseen. */
  readonly problem: string | undefined;
}

function fileStateOf(index: ViewIndex, observed: ObservedLease, evidence: Evidence): FileState {
  const { lease, cache, isPresent, probe, wiring } = observed;
  const { addInHand, isDirectoryUnknown } = index.view;
  if (lease.file) return "file";
  // An old cache entry is not brought back to life by whoever has its address now.
  if (isLost(observed) && isPresent.seen === "no" && namedVethsOf(index.links, observed).length === 0) return "unused";
  // The same interface of the same netns is being added again, so its veth is the new one.
  const inode = presentInode(observed);
  const isAddedAgain =
    addInHand && belongsTo(lease, addInHand) && inode !== undefined && inode === netnsOf(addInHand.sandbox)?.inode;
  if (isAddedAgain && !index.carriers.has(lease.address)) return "unused";
  const isSilent = probe?.answered?.length === 0;
  // With its entry still in libcni's cache, no runtime has deleted the macvlan.
  const mayBeMacvlan = lacksHostEnd(wiring) && (cache !== undefined || isDirectoryUnknown);
  return stateOfDeleted(evidence, {
    isDirectoryLost: isDirectoryUnknown,
    isCached: cache !== undefined,
    runningVerb: index.processes.get(lease.containerId)?.find(({ role }) => role === "plugin")?.command,
    isSilent,
    mayBeOutOfSight: !isSilent && (mayBeMacvlan || untracedVethsOf(index.links, observed).length > 0),
  });
}

/** An address belongs to its lease. Failing that, it goes to the newest sandbox on it that lives. */
function sortByClaim(all: readonly Judgement[]): Pick<Plan, "judgements" | "displaced" | "released"> {
  const claims = all.filter((each) => each.fileState === "in-use" || (each.fileState !== "unused" && !isLost(each)));
  const rank = (judgement: Judgement): number => (isLost(judgement) ? 1 + Number(isReclaimable(judgement.verdict)) : 0);
  const byAddress = Map.groupBy(
    claims.sort((one, other) => rank(one) - rank(other)),
    ({ address }) => address,
  );
  return {
    judgements: [...byAddress.values()].flatMap((rivals) => rivals.slice(0, 1)),
    displaced: [...byAddress.values()].flatMap((rivals) => rivals.slice(1)),
    released: all.filter(({ fileState }) => fileState === "unused"),
  };
}

/** On GC, tells whether the runtime's list has a lease. A sweeper can outlive its call, so a newer lease is not judged by it. */
function gcListOf({ caller, self }: NodeView): (observed: ObservedLease) => boolean | undefined {
  if (caller.kind !== "gc") return () => undefined;
  const valid = Map.groupBy(caller.valid, ({ containerId }) => containerId);
  const isNewer = ({ lease, record, cache }: ObservedLease): boolean =>
    record.origin === "add"
      ? record.node.boot === self.boot && record.uptime > caller.uptime
      : (lease.file?.modified ?? cache?.modified ?? 0) > caller.time;
  return (observed) => {
    const { lease } = observed;
    return (
      valid.get(lease.containerId)?.some((owner) => belongsTo(lease, owner)) || (isNewer(observed) ? undefined : false)
    );
  };
}

/** A cache entry with no lease may be that of a pod whose netns cannot be found. Its rules then have to stay. */
function unseenPodJudge(
  { rangeProbe }: NodeView,
  { inUse }: Inventory,
): (lease: Omit<Judgement, "action">) => Verdict | undefined {
  const unexplained = new Set(inUse.filter(({ inode }) => inode === NO_NETNS).map(({ address }) => address));
  const wasNotAsked = rangeProbe?.outcome === "failed" || rangeProbe?.outcome === "impossible";
  return (lease) => {
    const mayAnswer =
      isLost(lease) &&
      lease.fileState === "unused" &&
      (wasNotAsked || lease.cache?.addresses.some((address) => unexplained.has(address)));
    return mayAnswer ? { state: "unknown", reason: "its address may still answer on the link" } : undefined;
  };
}

export function makePlan(view: NodeView, network: Pick<Network, "rangeSets" | "gracePeriod" | "reclaim">): Plan {
  const index = indexView(view);
  const gcList = gcListOf(view);
  const alone = view.leases.map((observed) => {
    const evidence = evidenceOn(index, observed, network.gracePeriod);
    const verdict = judge(observed.lease, evidence, gcList(observed));
    return { ...observed, evidence, verdict, fileState: fileStateOf(index, observed, evidence) };
  });
  const sandboxes = Map.groupBy(
    alone.filter(({ fileState }) => fileState !== "unused"),
    sandboxKeyOf,
  );
  const inventory = takeInventory(index, network.rangeSets);
  const judgeUnseenPod = unseenPodJudge(view, inventory);
  const all = alone.map((each): Judgement => {
    const verdict = judgeUnseenPod(each) ?? judgeTogether(each.verdict, sandboxes.get(sandboxKeyOf(each)) ?? []);
    return {
      ...each,
      verdict,
      action: decide(verdict, each.fileState, { trigger: view.trigger, mode: network.reclaim }),
    };
  });
  return { ...sortByClaim(all), inventory, problem: viewProblemOf(view) };
}
