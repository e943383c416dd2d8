// How a container runtime and its CRI socket are recognised.

const RUNTIME_NAMES = ["containerd", "crio", "cri-dockerd", "k3s"];

const nameOf = (path: string): string => path.slice(path.lastIndexOf("/") + 1);

export const isRuntimeProgram = (executable: string): boolean => RUNTIME_NAMES.includes(nameOf(executable));

/** Speaking HTTP/2 to these can do harm: NRI takes the greeting for the header of a 707 MB frame. */
export const isOtherProtocol = (socket: string): boolean =>
  /\/nri\//.test(socket) ||
  /\.ttrpc$|(^|[-_.])(nri|debug|metrics|pprof)\.sock|^(kine|kubelet|multus|docker|podman)\.sock$/.test(nameOf(socket));

export const isNamedForCri = (socket: string): boolean =>
  /^(containerd|crio|cri|cri-dockerd?)\.sock$/.test(nameOf(socket));

/** Of one process's listening sockets, those that may serve CRI. Once one is recognised, the others are something else. */
export function criCandidates(sockets: readonly string[]): string[] {
  const possible = sockets.filter((socket) => !isOtherProtocol(socket)).sort();
  // containerd puts its ttrpc socket beside the main one, whatever that is called.
  const besideTtrpc = possible.filter((socket) => sockets.includes(`${socket}.ttrpc`));
  const byName = possible.filter(isNamedForCri);
  return [besideTtrpc, byName].find((recognised) => recognised.length > 0) ?? possible;
}
