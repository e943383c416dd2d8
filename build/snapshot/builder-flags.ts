/** For the Node that makes the snapshot. The second keeps the home folder of whoever builds out of it. */
export const BUILDER_FLAGS = ["--expose-internals", "--no-global-search-paths"];
