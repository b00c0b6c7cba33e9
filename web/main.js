import chat from "./chat/tab.js";
import draw from "./draw/tab.js";
import { connect } from "./lib/server.js";
import metrics from "./metrics/tab.js";
import { startShell } from "./shell/shell.js";
import speak from "./speak/tab.js";
import transcribe from "./transcribe/tab.js";

startShell([chat, transcribe, speak, draw, metrics]);
connect();
