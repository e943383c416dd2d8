// The sweeper: a process that a plugin call starts, and that runs to its end whether or not anybody still waits.
import fs from "node:fs";
import { errnoOf, ErrorCode, Failure, toFailure } from "../core/errors.ts";
import { VERSION } from "../core/versions.ts";
import { writeStdout } from "../host/output.ts";
import { openSweepHost, type SweepHost } from "../host/sweep-host.ts";
import { SWEEPER_VARIABLE } from "../host/sweeper-process.ts";
import type { SweeperInput, SweeperMessage, SweepReport } from "../rules/sweep-request.ts";
import { tryLock, type Lock } from "../store/lock/lock.ts";
import { readSweepNote, writeSweepNote } from "../store/notes.ts";
import { openSession } from "../store/session.ts";
import { readStoreOrLeaseFiles } from "../store/store.ts";
import { withStore } from "../store/transaction.ts";
import { Ledger } from "./ledger.ts";
import { look, type Look } from "./look.ts";
import { addressesInUse } from "./note.ts";
import type { SweepSession } from "./observe/observe.ts";
import { lockErrorOf, reportedLeases, toReported } from "./report.ts";
import { sweep } from "./sweep.ts";

type Round = Look & { readonly ledger: Ledger };

function reportOf({ looks, last }: { looks: readonly Round[]; last: Round }): SweepReport {
  const leasesOf = (round: Round): SweepReport["leases"] =>
    reportedLeases(round.plan, round.ledger)
      .map((lease) => toReported(lease, round.ledger))
      .filter(({ isGone }) => isGone || round === last);
  return {
    began: last.view.uptime,
    leases: looks.flatMap(leasesOf),
    inUse: addressesInUse(last, last.ledger),
    dependsOnCaller: last.plan.judgements.some(
      ({ verdict, record, evidence }) =>
        ("isStarting" in verdict && record.origin !== "add") || evidence.hidden !== undefined,
    ),
    lockError: lockErrorOf(last.ledger),
  };
}

/** The ADD that started the sweep may have ended, so `doctor` has to be able to tell of the failure. */
async function noteFailure(session: SweepSession, { message }: Failure): Promise<void> {
  await withStore(session, (store) => {
    const note = readSweepNote(store);
    if (note) writeSweepNote(store, { ...note, warnings: [`the sweep of ${session.network.name} failed: ${message}`] });
  });
}

/** The caller has taken the sweep's lock, and handed it to this process. */
export async function serveRequest(
  host: SweepHost,
  { network, request }: SweeperInput,
  send: (message: SweeperMessage) => void,
): Promise<void> {
  const session = openSession(host, network, (log) => send({ log }));
  let lock: Lock | undefined;
  try {
    if (request.scope === "look") {
      const seen = await look(session, readStoreOrLeaseFiles(session.paths), request).finally(() => host.close());
      const last = { ...seen, ledger: new Ledger() };
      send({ report: reportOf({ looks: [last], last }) });
      return;
    }
    lock = tryLock(session.paths.sweepLock, { mayInherit: true });
    if (!lock) throw new Failure(ErrorCode.tryAgain, "another sweep is running");
    // The report goes out before the lock is released, so a caller that finds the lock free has only to read it.
    send({ report: reportOf(await sweep(session, lock, request)) });
  } catch (error) {
    const failure = toFailure(error);
    // Somebody can delete the store under a sweep, and the next one then starts afresh.
    const code = errnoOf(error) === "ENOENT" ? ErrorCode.tryAgain : failure.code;
    send({ error: { code, message: failure.message } });
    if (code !== ErrorCode.tryAgain && lock) await noteFailure(session, failure).catch(() => undefined);
  } finally {
    lock?.release();
  }
}

export async function runSweeper(): Promise<void> {
  const send = (message: SweeperMessage): void => writeStdout(`${JSON.stringify(message)}\n`);
  if (process.env[SWEEPER_VARIABLE] !== VERSION) {
    send({ error: { code: ErrorCode.tryAgain, message: "the executable was replaced during this call" } });
    return;
  }
  Reflect.deleteProperty(process.env, SWEEPER_VARIABLE);
  const { deserialize } = await import("node:v8");
  await serveRequest(openSweepHost(), deserialize(fs.readFileSync(0)) as SweeperInput, send);
}
