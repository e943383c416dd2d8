// The first half of a sweep, which is all of `list`: read the leases, observe the node, and make a plan.
import { openSweepHost } from "../host/sweep-host.ts";
import { makePlan, type Plan } from "../rules/plan.ts";
import type { SweepRequest } from "../rules/sweep-request.ts";
import type { Session } from "../store/session.ts";
import { readStore, type Store } from "../store/store.ts";
import { observe, type Observation, type SweepSession } from "./observe/observe.ts";
import { takeSnapshot, type Snapshot } from "./snapshot.ts";

export interface Look extends Observation {
  readonly session: SweepSession;
  readonly request: SweepRequest;
  readonly snapshot: Snapshot;
  /** By the wall clock. A file that is newer may be a new sandbox's. */
  readonly beganAt: number;
  readonly plan: Plan;
}

export const OPERATORS_LOOK: SweepRequest = { caller: { kind: "operator" }, trigger: "request", scope: "look" };

export async function look(session: SweepSession, store: Store, request: SweepRequest): Promise<Look> {
  const beganAt = Date.now();
  const snapshot = takeSnapshot(store, session.host.identity().boot);
  const observation = await observe(session, snapshot, request);
  return { ...observation, session, request, snapshot, beganAt, plan: makePlan(observation.view, session.network) };
}

export const forSweep = (session: Session): SweepSession => ({ ...session, host: openSweepHost(session.host.root) });

/** What a sweep by an operator would find. */
export async function inspect(session: Session, request: Partial<SweepRequest> = {}): Promise<Look> {
  const wider = forSweep(session);
  return look(wider, readStore(session.paths), { ...OPERATORS_LOOK, ...request }).finally(() => wider.host.close());
}
