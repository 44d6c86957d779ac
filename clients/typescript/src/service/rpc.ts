/** The service's RPCs as typed functions over one connection. */

import {
  create,
  fromBinary,
  toBinary,
  type DescMessage,
  type DescMethod,
  type MessageInitShape,
  type MessageShape,
} from "@bufbuild/protobuf";
import type { CallOptions, Connection } from "./connection.js";
import { BudgetService } from "../generated/ctxbudget/v1/budget_pb.js";

/** Each call is retried until the timeout, and then throws a ServiceError. None fails open. */
export class Rpcs {
  readonly #connection: Connection;

  readonly decide = this.#bind(BudgetService.method.decide);
  readonly fit = this.#bind(BudgetService.method.fit);
  readonly estimate = this.#bind(BudgetService.method.estimate);
  readonly recordUsage = this.#bind(BudgetService.method.recordUsage);
  readonly inspect = this.#bind(BudgetService.method.inspect);
  readonly listSessions = this.#bind(BudgetService.method.listSessions);
  readonly getSpend = this.#bind(BudgetService.method.getSpend);
  readonly deleteSession = this.#bind(BudgetService.method.deleteSession);
  readonly resetLearned = this.#bind(BudgetService.method.resetLearned);

  /** @internal */
  constructor(connection: Connection) {
    this.#connection = connection;
  }

  #bind<I extends DescMessage, O extends DescMessage>(
    method: DescMethod & { input: I; output: O },
  ) {
    const path = `/${BudgetService.typeName}/${method.name}`;
    return async (
      request: MessageInitShape<I>,
      options: CallOptions = {},
    ): Promise<MessageShape<O>> => {
      const bytes = toBinary<I>(method.input, create<I>(method.input, request));
      return fromBinary<O>(method.output, await this.#connection.call(path, bytes, options));
    };
  }
}
