// A plugin call's dealings with the sweeper: it starts one, and only waits for it.
import { ErrorCode, Failure, toFailure } from "../core/errors.ts";
import type { Sweeper } from "../host/sweeper-process.ts";
import type { ReportedError, SweepReport, SweepRequest } from "../rules/sweep-request.ts";
import type { Lock } from "../store/lock/lock.ts";
import { awaitSweepLock, awaitSweepStep, takeSweepLock, type RunningSweep } from "../store/running-sweep.ts";
import type { Session } from "../store/session.ts";
import { prepareStore } from "../store/transaction.ts";

/** How long an ADD waits for the end of its own sweep. After that it goes on as soon as it can be served. */
const PATIENCE_SECONDS = 1.5;
/** Other ADDs can take all that a sweep has freed, and a sweeper can be killed. */
const MOST_SWEEPS = 5;

export const toError = ({ code, message }: ReportedError): Failure => new Failure(code, message);

function startSweeper({ host, network, log }: Session, request: SweepRequest, lock?: Lock): Sweeper {
  const sweeper = host.startSweeper({ input: { network, request }, onStart: (pid) => lock?.handTo(pid), log });
  // If the sweeper could not be started, the lock is still ours.
  void sweeper.ended.then(() => lock?.release());
  return sweeper;
}

/** For a call that needs the whole report: waits its turn, then for the sweep's end. */
export async function sweepToEnd(session: Session, request: SweepRequest): Promise<SweepReport> {
  const takesLock = request.scope !== "look";
  if (takesLock) prepareStore(session.paths);
  const sweeper = startSweeper(session, request, takesLock ? await awaitSweepLock(session) : undefined);
  await sweeper.ended;
  const { report, error = { code: ErrorCode.internal, message: "the sweep sent no report" } } = sweeper.result ?? {};
  if (!report) throw toError(error);
  if (report.lockError) throw toError(report.lockError);
  return report;
}

/** The sweeps that one ADD starts. */
export class OwnSweeps {
  count = 0;
  /** The latest was started because the ADD was refused. */
  isForShortage = false;
  private readonly session: Session;
  private latest: Sweeper | undefined;

  constructor(session: Session) {
    this.session = session;
  }

  get isExhausted(): boolean {
    return this.count >= MOST_SWEEPS;
  }

  /** The latest has not told its result yet. */
  get isPending(): boolean {
    return this.latest !== undefined && this.latest.result === undefined;
  }

  get result(): Sweeper["result"] {
    return this.latest?.result;
  }

  /** Does nothing if another call has just started one. Whatever goes wrong is the sweep's result. */
  async start(request: SweepRequest, isForShortage: boolean): Promise<void> {
    const { host, paths, log, network } = this.session;
    const patience = host.sleep(PATIENCE_SECONDS);
    try {
      const lock = takeSweepLock(paths);
      if (!lock) return;
      this.latest = startSweeper(this.session, request, lock);
    } catch (error) {
      this.latest = { result: { error: toFailure(error) }, ended: Promise.resolve() };
    }
    [this.count, this.isForShortage] = [this.count + 1, isForShortage];
    await Promise.race([this.latest.ended, patience]);
    if (this.result?.error) log(`cannot tidy up ${network.name}: ${this.result.error.message}`);
  }

  /** Until the running sweep has taken a step. If none runs, our own has ended, and its result is on the way. */
  async wait(running: RunningSweep | undefined): Promise<void> {
    const { latest, session } = this;
    if (running) return awaitSweepStep(session, running);
    if (!latest) return;
    await Promise.race([latest.ended, session.host.sleep(PATIENCE_SECONDS)]);
    latest.result ??= { error: { code: ErrorCode.tryAgain, message: "the sweep has lost its lock" } };
  }
}
