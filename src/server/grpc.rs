//! The `Lakeside` and `Operations` services.

use std::sync::Arc;

use futures::{StreamExt, stream::BoxStream};
use tonic::{Request, Response, Status};

use super::auth::caller;
use crate::{
    api::{self, CallReply, Procedure, lakeside_server::Lakeside, operations_server::Operations},
    call,
    engine::{Caller, Engine},
};

type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub(crate) struct Grpc(pub Arc<Engine>);

impl Grpc {
    async fn run(&self, caller: Caller, procedure: Procedure) -> Reply<CallReply> {
        let dry_run = procedure.envelope().dry_run;
        Ok(Response::new(self.0.call_detached(caller, procedure).await?.reply(dry_run)))
    }
}

macro_rules! lakeside_service {
    ($($variant:ident($request:ident) $name:ident $columns:tt)*) => {
        #[tonic::async_trait]
        impl Lakeside for Grpc {
            async fn call(&self, request: Request<api::CallRequest>) -> Reply<CallReply> {
                self.run(caller(&request)?, call::resolve(request.get_ref())?).await
            }

            $(async fn $name(&self, request: Request<api::$request>) -> Reply<CallReply> {
                self.run(caller(&request)?, Procedure::$variant(request.into_inner())).await
            })*
        }
    };
}

crate::api::procedure_table!(lakeside_service);

#[tonic::async_trait]
impl Operations for Grpc {
    type WatchOperationStream = BoxStream<'static, Result<api::Operation, Status>>;

    async fn list_operations(&self, request: Request<api::ListOperationsRequest>) -> Reply<api::ListOperationsReply> {
        let operations = self.0.operations().list(request.get_ref().include_finished);
        Ok(Response::new(api::ListOperationsReply { operations }))
    }

    async fn watch_operation(&self, request: Request<api::WatchOperationRequest>) -> Reply<Self::WatchOperationStream> {
        Ok(Response::new(self.0.operations().watch(&request.get_ref().id)?.map(Ok).boxed()))
    }

    async fn cancel_operation(&self, request: Request<api::CancelOperationRequest>) -> Reply<api::Operation> {
        let caller = caller(&request)?;
        caller.require_write()?;
        let operation = self.0.operations().cancel(&request.get_ref().id)?;
        tracing::info!(caller = caller.name, operation = operation.id, "asked a call to stop");
        Ok(Response::new(operation))
    }
}
