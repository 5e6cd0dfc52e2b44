// In a notebook, requests travel as the widget's custom messages, which are never saved with it.

export default {
  render({ model, el }) {
    const resolvers = new Map();
    model.on("msg:custom", ({ id, reply, progress }) => {
      if (!resolvers.has(id)) return; // the request of another view of this widget
      if (!reply) return bench.showProgress(progress);
      resolvers.get(id)(reply);
      resolvers.delete(id);
    });
    const sendRequest = (request) =>
      new Promise((resolve) => {
        const id = `${Math.random()}`;
        resolvers.set(id, resolve);
        model.send({ id, request });
      });
    const bench = new Bench(el.appendChild(document.createElement("div")), sendRequest);
  },
};
