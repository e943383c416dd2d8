// The settings of the cluster's programs, each with the place where it is made.
import { ErrorCode, Failure } from "../../core/errors.ts";
import { flagValues, splitList } from "../../platform/formats/flag-words.ts";
import { quote } from "../../core/text.ts";
import {
  manifestFiles,
  manifestLaunches,
  microk8sLaunches,
  hostNetworkLaunches,
  type Launch,
} from "../../platform/components.ts";
import type { K3sConfig } from "../../platform/k3s-config.ts";
import { attempt, attemptEach, merge, type Gathered, type Sourced } from "./gathered.ts";

export function launchesOf(root: string, program: string): Gathered<Launch> {
  const files = attempt(() => manifestFiles(root));
  return merge(
    attempt(() => microk8sLaunches(root, program)),
    attemptEach(files, (file) => manifestLaunches(root, file, program)),
    attempt(() => hostNetworkLaunches(program)),
  );
}

/** The last use of a flag wins. */
export function flagSetting({ source, words }: Launch, flag: string): Sourced<string>[] {
  return flagValues(words, flag)
    .slice(-1)
    .map((value) => ({ value, source: `--${flag} in ${source}` }));
}

export function k3sSetting(k3s: K3sConfig | undefined, key: string): Sourced<string>[] {
  const { values = [], source = "", isFlag } = k3s?.settings.get(key) ?? {};
  return values.filter(Boolean).map((value) => ({ value, source: `${isFlag ? "--" : ""}${key} in ${source}` }));
}

/** The shell or the kubelet fills it in as the program starts. */
export const isComputed = (value: string): boolean => /[$`]/.test(value);

/** Each setting is a list with commas. `what` completes "which is not". */
export function parseSettings<Value>(
  settings: Gathered<Sourced<string>>,
  parse: (text: string) => Value | undefined,
  what: string,
): Gathered<Sourced<Value>> {
  return attemptEach(settings, ({ value: list, source }) =>
    splitList(isComputed(list) ? "" : list).map((text) => {
      const value = parse(text);
      if (value !== undefined) return { value, source };
      throw new Failure(ErrorCode.invalidConfig, `${source} has ${quote(text)}, which is not ${what}`);
    }),
  );
}
