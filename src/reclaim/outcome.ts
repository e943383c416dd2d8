// What a sweep is to do with each lease, and what came of it.
import { decide, type Action, type Policy } from "../rules/action.ts";
import type { Assessment, Judgement } from "./judge.ts";

export interface Order {
  readonly judgement: Judgement;
  readonly action: Action;
}

export interface Outcome extends Judgement {
  readonly action: "freed" | "kept" | "restored";
  /** Why a lease that is dead or a ghost was kept all the same. */
  readonly obstacle: string | undefined;
  /** The obstacle is something that went wrong, and not the config or the occasion. */
  readonly hasFailed?: boolean;
}

/** In the order in which to carry them out: an address that one lease gives up can go to a displaced sandbox. */
export function ordersFor({ released, judgements, displaced }: Assessment, policy: Policy): Order[] {
  return [...released, ...judgements, ...displaced].map((judgement) => ({
    judgement,
    action: decide(judgement.verdict, judgement.standing, policy),
  }));
}

/** What a sweep would do if nothing went wrong. */
export function rehearse(assessment: Assessment, policy: Policy): Outcome[] {
  const holders = new Set(assessment.judgements);
  return ordersFor(assessment, policy)
    .filter(({ judgement, action }) => holders.has(judgement) || action.kind === "free")
    .map(({ judgement, action }) => ({
      ...judgement,
      action: action.kind === "free" ? "freed" : "kept",
      obstacle: action.obstacle,
    }));
}
