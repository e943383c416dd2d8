// Finds the right runtime for each lease, and asks it. A runtime is known by its CRI socket, not by its program.
import type { LeaseRecord, ProcessIdentity } from "../../core/lease.ts";
import type { Host } from "../../host/host.ts";
import { canonicalSocket, type SocketReply } from "../../host/runtime/runtimes.ts";
import type { Listing, Process, Seen } from "../../rules/observations.ts";
import { isRuntimeProgram, isSameProgram } from "../../rules/runtime.ts";
import type { LeaseUnderReview } from "./adopt.ts";
import type { Collection } from "./collect.ts";
import { isStartedAfter } from "./starting.ts";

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
  private readonly host: Host;
  private readonly collection: Collection;
  /** One inside a pod, or another user's, is never the node's. The likeliest come first. */
  private readonly processes: readonly Process[];
  private readonly sockets = new Map<number, readonly string[]>();
  private readonly replies = new Map<string, Promise<SocketReply>>();
  private answerOfAll: Promise<Seen<readonly Listing[]>> | undefined;

  constructor(host: Host, collection: Collection) {
    this.host = host;
    this.collection = collection;
    const processes = collection.survey.scans.at(-1)?.processes ?? [];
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

  /** For a record that names no socket: the asker, or the same program started since. One that ran beside it is another. */
  private async askByProgram(record: LeaseRecord, asker: ProcessIdentity): Promise<Seen<Listing> | undefined> {
    const running = this.processes.filter((process) => isSameProcess(process, asker));
    const successors = this.processes.filter(
      (process) => isStartedAfter(process, record) && isSameProgram(process.executable, asker.executable),
    );
    for (const process of running.length > 0 ? running : successors) {
      const answer = await this.ask(this.serverOf(process));
      if (answer) return answer;
    }
    return { problem: `the runtime that asked for it is down: no ${asker.executable} process serves CRI; ${ADVICE}` };
  }

  private async askAll(): Promise<Seen<readonly Listing[]>> {
    const { attachment } = this.collection;
    const caller = attachment?.isCri ? attachment.asker : undefined;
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

  private async askOwn({ record, setup }: LeaseUnderReview): Promise<Seen<Listing> | undefined> {
    const { asker, listedBy } = record;
    const { runtimeEndpoint } = this.collection.session.network;
    if (runtimeEndpoint !== undefined) return this.askEndpoint(runtimeEndpoint);
    if (listedBy !== undefined) {
      return (await this.askAt([listedBy])) ?? { problem: `no runtime answers at ${listedBy}` };
    }
    if (setup && setup.runtimeSockets.length > 0) return this.askAt(setup.runtimeSockets);
    return asker && isRuntimeProgram(asker.executable) ? this.askByProgram(record, asker) : undefined;
  }

  /** The lease's own runtime has to answer. Where that is not known, every runtime has to. */
  async answerFor(review: LeaseUnderReview): Promise<Seen<readonly Listing[]>> {
    const own = await this.askOwn(review);
    if (!own) return (this.answerOfAll ??= this.askAll());
    return own.value ? { value: [own.value] } : own;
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
