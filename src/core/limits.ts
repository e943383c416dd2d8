/** Bounds on outside input, each far above real use. docs/configuration.md lists them. */
export const Limit = {
  configBytes: 4 * 1024 * 1024,
  configDepth: 100,
  ranges: 1024,
  exclusions: 10_000,
  nameLength: 255,
  containerIdLength: 1024,
  argsLength: 64 * 1024,
  pathLength: 4096,
  podNameLength: 512,
  leaseBytes: 4096,
  fileBytes: 16 * 1024 * 1024,
  /** Of `records` and `events`. The records of a full /16 take half of it. */
  storeFileBytes: 64 * 1024 * 1024,
  replyBytes: 64 * 1024 * 1024,
} as const;
