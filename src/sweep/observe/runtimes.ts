// Finds the right runtime for each lease, and asks it. A runtime is known by its CRI socket, not by its program.
import type { LeaseRecord, ProcessIdentity } from "../../core/lease.ts";
import type { SocketReply } from "../../host/runtime/runtimes.ts";
import { canonicalSocket } from "../../host/runtime/sockets.ts";
import type { SweepHost } from "../../host/sweep-host.ts";
import type { Listing, Process, Seen } from "../../rules/observations.ts";
import { isRuntimeProgram } from "../../rules/runtime.ts";
import type { Setups } from "../../store/setups.ts";

/** What tells which runtime a lease has. */
interface Hints {
  readonly runtimeEndpoint: string | undefined;
  readonly setups: Setups;
  /** The runtime whose ADD asked for the sweep. */
  readonly caller: ProcessIdentity | undefined;
}

/** A process that may serve CRI, or a socket whose process is not known. */
interface Server {
  readonly process: Process | undefined;
  /** The likeliest first. */
  readonly sockets: readonly string[];
}

const ADVICE = "start the runtime, or set runtimeEndpoint";
const isSameProcess = (one: ProcessIdentity, other: ProcessIdentity | undefined): boolean =>
  one.pid === other?.pid && one.start === other.start;

export class Runtimes {
  private readonly host: SweepHost;
  private readonly hints: Hints;
  /** One inside a pod, or another user's, is never the node's. The likeliest come first. */
  private readonly processes: readonly Process[];
  private readonly starts: ReadonlyMap<number, number>;
  private readonly sockets = new Map<number, readonly string[]>();
  private readonly replies = new Map<string, Promise<SocketReply>>();
  /** By the sockets that a lease names, so that the processes are not searched for each lease. */
  private readonly answers = new Map<string, Promise<Seen<readonly Listing[]>>>();

  constructor(host: SweepHost, processes: readonly Process[], hints: Hints) {
    this.host = host;
    this.hints = hints;
    this.starts = new Map(processes.map(({ pid, start }) => [pid, start]));
    const rank = ({ executable }: Process): number => (isRuntimeProgram(executable) ? 0 : 1);
    this.processes = processes
      .filter(({ isOfNode, plugin, executable }) => isOfNode && !plugin && executable !== "")
      .sort((one, other) => rank(one) - rank(other));
  }

  private serverOf(process: Process): Server {
    const sockets = this.sockets.get(process.pid) ?? this.host.criSocketsOf(process.pid);
    this.sockets.set(process.pid, sockets);
    return { process, sockets };
  }

  private listenerAt(socket: string): Process | undefined {
    return this.processes.find((process) => this.serverOf(process).sockets.includes(socket));
  }

  /** One socket at a time. Undefined when each of them serves something else. */
  private async ask({ process, sockets }: Server): Promise<Seen<Listing> | undefined> {
    for (const socket of sockets) {
      const asking = this.replies.get(socket) ?? this.host.askSocket(socket, process);
      this.replies.set(socket, asking);
      const reply = await asking;
      if (reply.kind === "silent") return { problem: `the runtime at ${socket} does not answer (${reply.problem})` };
      if (reply.kind === "list") {
        return { value: { server: process, runningSince: reply.runningSince } };
      }
    }
    return undefined;
  }

  private async askEndpoint(endpoint: string): Promise<Seen<Listing>> {
    const answer = await this.ask({ process: this.listenerAt(canonicalSocket(endpoint)), sockets: [endpoint] });
    return answer ?? { problem: `no runtime answers at ${endpoint}` };
  }

  /** Whoever listens there now on the node. Undefined when the sockets turn out to be no runtime's. */
  private async askAt(sockets: readonly string[]): Promise<Seen<Listing> | undefined> {
    for (const socket of sockets) {
      const process = this.listenerAt(socket);
      if (!process) {
        return { problem: `the runtime that asked for it is down: no process serves CRI at ${socket}; ${ADVICE}` };
      }
      const answer = await this.ask({ process, sockets: [socket] });
      if (answer) return answer;
    }
    return undefined;
  }

  private async askAll(): Promise<Seen<readonly Listing[]>> {
    const { caller } = this.hints;
    const isCandidate = (process: Process): boolean =>
      isRuntimeProgram(process.executable) || (isSameProcess(process, caller) && process.pid !== 1);
    const running = this.processes.filter(isCandidate).map((process) => this.serverOf(process));
    const others = this.host
      .usualCriSockets()
      .filter((socket) => !running.some(({ sockets }) => sockets.includes(socket)));
    const servers: Server[] = [
      ...running,
      ...others.map((socket) => ({ process: this.listenerAt(socket), sockets: [socket] })),
    ];
    const answers: (Seen<Listing> | undefined)[] = [];
    for (const server of servers) answers.push(await this.ask(server));

    const listings = answers.flatMap((answer) => answer?.value ?? []);
    // A socket with no process is the leftover of an earlier install, if the runtime that is calling us answers.
    const hasCallerAnswered = listings.some(({ server }) => server && isSameProcess(server, caller));
    const problem = answers.find(
      (answer, index) => answer?.problem !== undefined && (servers[index]?.process ?? !hasCallerAnswered),
    )?.problem;
    if (problem !== undefined || listings.length === 0) {
      return { problem: problem ?? `no process serves CRI; ${ADVICE}` };
    }
    return { value: listings };
  }

  /** Where the lease's own runtime may be, the likeliest first. Empty when that is not known. */
  socketsFor({ listedBy, setup = "" }: LeaseRecord): readonly string[] {
    const named = this.hints.runtimeEndpoint ?? listedBy;
    return named === undefined ? (this.hints.setups.byId.get(setup)?.runtimeSockets ?? []) : [named];
  }

  private async askFor(record: LeaseRecord): Promise<Seen<readonly Listing[]>> {
    const { runtimeEndpoint } = this.hints;
    const own = await (runtimeEndpoint === undefined
      ? this.askAt(this.socketsFor(record))
      : this.askEndpoint(runtimeEndpoint));
    if (own) return own.value ? { value: [own.value] } : own;
    return record.listedBy === undefined ? this.askAll() : { problem: `no runtime answers at ${record.listedBy}` };
  }

  /** The lease's own runtime has to answer. Where that is not known, every runtime has to. */
  answerFor(record: LeaseRecord): Promise<Seen<readonly Listing[]>> {
    const key = JSON.stringify([record.listedBy, this.socketsFor(record)]);
    const answer = this.answers.get(key) ?? this.askFor(record);
    this.answers.set(key, answer);
    return answer;
  }

  isRunning(process: ProcessIdentity | undefined): boolean {
    return process !== undefined && this.starts.get(process.pid) === process.start;
  }

  /** The socket that lists the sandbox, whatever the others do. */
  async findLister(containerId: string): Promise<string | undefined> {
    for (const [socket, asking] of this.replies) {
      const reply = await asking;
      if (reply.kind === "list" && reply.ids.has(containerId)) return socket;
    }
    return undefined;
  }
}
