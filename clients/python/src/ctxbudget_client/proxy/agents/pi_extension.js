// Points pi's models at the proxy. pi.py makes the plan, and passes this file to `pi --extension`.
export default function (pi) {
  const { routes, mcpServers = {} } = JSON.parse(process.env.CTXBUDGET_PI_PLAN);

  for (const [name, server] of Object.entries(mcpServers)) pi.registerMcpServer?.(name, server);

  // By now other extensions have set their own base URLs.
  pi.on("session_start", (_event, context) => {
    const byProvider = Map.groupBy(context.modelRegistry.getAll(), (model) => model.provider);
    for (const [provider, models] of byProvider) {
      const urls = [...new Set(models.map((model) => model.baseUrl))];
      if (!urls.some((url) => routes[url])) continue;
      if (urls.length === 1) {
        pi.registerProvider(provider, { baseUrl: routes[urls[0]] });
      } else {
        const routed = (model) => ({ ...model, baseUrl: routes[model.baseUrl] ?? model.baseUrl });
        pi.registerProvider(provider, { models: models.map(routed) });
      }
    }
  });
}
