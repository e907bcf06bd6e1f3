// The connection to `fusiond view`. The page asks for one frame at a time, so a slow page skips frames
// and nothing queues up.

const RETRY_MS = 500;
const PATIENCE_MS = 8000;

/** Calls `request()` for each question to ask, or null for none just now, and `onFrame` with each answer. */
export function connect({ request, onFrame, onLost }) {
  const socket = new WebSocket(`ws://${location.host}/frames`);
  let watchdog;
  const ask = () => {
    if (socket.readyState !== WebSocket.OPEN) return;
    const question = request();
    if (!question) return void requestAnimationFrame(ask);
    socket.send(JSON.stringify(question));
    watchdog = setTimeout(lose, PATIENCE_MS);
  };
  const lose = () => {
    clearTimeout(watchdog);
    socket.onclose = socket.onmessage = null;
    socket.close();
    onLost();
    setTimeout(connect, RETRY_MS, { request, onFrame, onLost });
  };
  socket.onopen = ask;
  socket.onclose = lose;
  socket.onmessage = ({ data }) => {
    clearTimeout(watchdog);
    requestAnimationFrame(ask);
    onFrame(JSON.parse(data));
  };
}
