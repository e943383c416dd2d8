// The walks over all of /proc. None of them throws: what could not be read is the scan's `problem`.
import { messageOf } from "../../core/errors.ts";
import type { NetnsHolder, Process, ProcessScan, Thread } from "../../rules/observations.ts";
import { self } from "./identity.ts";
import { hiddenProcessesProblem, listPids } from "./processes.ts";
import type { Answer, Item, Task, ValueOf } from "./reader-child.ts";
import type { ProcReader } from "./reader.ts";

export interface HolderScan {
  readonly holders: readonly NetnsHolder[];
  readonly problem: string | undefined;
}

function read<Name extends Task>(
  reader: ProcReader,
  task: Name,
  items: readonly Item[],
): Promise<Answer<ValueOf<Name>>[]> {
  return reader.read(task, items).catch((error: unknown) => [{ problem: messageOf(error) }]);
}

const firstProblem = (answers: readonly Answer<unknown>[]): string | undefined =>
  answers.find(({ problem }) => problem !== undefined)?.problem;

export async function scanProcesses(reader: ProcReader): Promise<ProcessScan> {
  const pids = listPids();
  const answers = await read(
    reader,
    "process",
    pids.map((pid) => ({ pid })),
  );
  const found = answers.flatMap(({ value }) => value ?? []);
  const trusted = found.filter(({ isStranger }) => !isStranger).map(({ pid }) => ({ pid }));
  const words = await read(reader, "words", trusted);
  const wordsOf = new Map(trusted.map(({ pid }, index) => [pid, words[index]?.value]));

  const threads = new Map<number, Thread[]>();
  const processes = found.map(
    ({ namespaces, isOwnUser, pid, start, parent, executable, cgroup, isOfNode }): Process => {
      const process = { pid, start, parent, executable, cgroup, isOfNode };
      for (const [inode, tid] of namespaces) {
        const thread = { pid, tid, isOwnUser };
        if (!threads.get(inode)?.push(thread)) threads.set(inode, [thread]);
      }
      return { ...process, ...wordsOf.get(pid) };
    },
  );
  const problem = hiddenProcessesProblem(pids) ?? firstProblem(answers);
  return { processes, threads, problem, wordsProblem: firstProblem(words) };
}

/** By inode. A netns is left out when its thread cannot tell. */
export async function addressesSeenBy(
  reader: ProcReader,
  threads: ReadonlyMap<number, Thread>,
): Promise<Map<number, readonly string[]>> {
  const items = [...threads].map(([inode, { pid, tid }]) => ({ inode, pid, tid }));
  const answers = await read(reader, "addresses", items);
  return new Map(
    items.flatMap(({ inode }, index) => {
      const addresses = answers[index]?.value;
      return addresses ? [[inode, addresses] as const] : [];
    }),
  );
}

export async function findNetnsHolders(reader: ProcReader): Promise<HolderScan> {
  const pids = [...new Set([self().status.pid, ...listPids()])];
  const answers = await read(
    reader,
    "holders",
    pids.map((pid) => ({ pid })),
  );
  return {
    holders: answers.flatMap(({ value = [] }) => value),
    problem: hiddenProcessesProblem(pids) ?? firstProblem(answers),
  };
}
