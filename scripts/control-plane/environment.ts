/** Settings that would send a child to another cluster, through a proxy, or slow its start. `_` may say `nohup`. */
const AMBIENT =
  /^(_|KUBECONFIG|KUBERC|KUBERNETES_.*|KUBECTL_LEASE_(HOLDER|TOKEN|NAME|(LOCK_|HEARTBEAT_)?NAMESPACE|SLOT)|POD_NAME(SPACE)?|ETCD(CTL)?_.*|(HTTPS?|ALL|NO)_PROXY|NODE_EXTRA_CA_CERTS|(NO|FORCE)_COLOR)$/i;

/** This process's environment, without what would tie a child to the user's own set-up. */
export function isolatedEnvironment(): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !AMBIENT.test(name)));
}
