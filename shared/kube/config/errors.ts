export class KubeError extends Error {
  /** The caller has succeeded before in what now failed. The client sets it, and `isFinal` reads it. */
  hasSucceeded = false;
}

/** The kubeconfig or its credentials cannot be used. The message never holds a credential. */
export class ConfigError extends KubeError {
  override readonly name = 'ConfigError';
}
