// What a sweep has done with each lease so far, and what went wrong. One sandbox's trouble is that sandbox's alone.
import { ErrorCode, Failure, toFailure } from "../core/errors.ts";
import { sandboxKeyOf } from "../rules/node-view.ts";
import type { Judgement } from "../rules/plan.ts";
import { LockLost } from "../store/lock/lock.ts";

/** `changed`: another call changed the lease after it was read, so the sweep left it alone. */
export type Outcome = "kept" | "restored" | "freed" | "forgotten" | "changed";

export interface SweepError {
  readonly lease: Judgement;
  readonly failure: Failure;
  /** Otherwise the lease goes all the same, and only something harmless stays behind. */
  readonly keepsLease: boolean;
}

/** The node is no longer as it was judged, so the sweep looks again. */
export class EvidenceChanged extends Failure {
  constructor(message: string) {
    super(ErrorCode.tryAgain, message);
  }
}

function failureTo(what: string, error: unknown): Failure {
  const { code, message } = toFailure(error);
  return new Failure(code, `cannot ${what}: ${message}`);
}

export class Ledger {
  readonly errors: SweepError[];
  hasEvidenceChanged = false;
  /** Why host-local's lock could not be had. It is not waited for twice. */
  lockFailure: Failure | undefined;
  private readonly outcomes = new Map<Judgement, Outcome>();
  /** By sandbox: all its leases stay. */
  private readonly obstacles = new Map<string, Failure>();

  /** The leases that an earlier look kept are tried again. What it left behind of the others is still to be told. */
  constructor(earlier?: Ledger) {
    this.errors = earlier?.errors.filter(({ keepsLease }) => !keepsLease) ?? [];
  }

  outcomeOf(lease: Judgement): Outcome {
    return this.outcomes.get(lease) ?? "kept";
  }

  note(lease: Judgement, outcome: Outcome): void {
    this.outcomes.set(lease, outcome);
  }

  obstacleTo(lease: Judgement): Failure | undefined {
    return this.obstacles.get(sandboxKeyOf(lease));
  }

  /** Those that are still to be dealt with. */
  open(leases: readonly Judgement[]): Judgement[] {
    return leases.filter((lease) => !this.outcomes.has(lease) && !this.obstacleTo(lease));
  }

  warn(lease: Judgement, what: string, error: unknown): void {
    this.errors.push({ lease, failure: failureTo(what, error), keepsLease: false });
  }

  /** A sweep that has lost a lock must not go on. */
  fail(leases: readonly Judgement[], what: string, error: unknown): void {
    if (error instanceof LockLost) throw error;
    this.hasEvidenceChanged ||= error instanceof EvidenceChanged;
    const failure = failureTo(what, error);
    for (const lease of leases) {
      this.obstacles.set(sandboxKeyOf(lease), failure);
      this.errors.push({ lease, failure, keepsLease: true });
    }
  }

  async attempt(leases: readonly Judgement[], what: string, step: () => Promise<void>): Promise<void> {
    if (leases.length > 0) await step().catch((error: unknown) => this.fail(leases, what, error));
  }
}
