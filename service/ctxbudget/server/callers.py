"""Who is calling, and for which tenant they may make each call."""

from collections.abc import Iterable
from typing import NamedTuple

from ctxbudget.core.errors import BudgetError, InvalidInputError
from ctxbudget.tenants import DEFAULT_TENANT, Config, Tenant, key_digest

# Calls with a key that belongs to no tenant are queued and counted under this name.
NO_TENANT = ""
_OPERATOR_METHODS = ("Inspect", "ListSessions", "GetSpend")
_ADMIN_METHODS = (*_OPERATOR_METHODS, "DeleteSession", "ResetLearned")


class UnauthenticatedError(BudgetError):
    pass


class PermissionDeniedError(BudgetError):
    pass


class Caller(NamedTuple):
    config: Config
    own: Tenant | None  # None for an operator or an admin
    admin: bool = False

    @property
    def name(self) -> str:
        return self.own.name if self.own else NO_TENANT

    @property
    def role(self) -> str:
        """The kind of key, as logs and spans name it."""
        if self.own:
            return "tenant" if self.config.has_keys else "none"
        return "admin" if self.admin else "operator"

    def check_method(self, method: str) -> None:
        """Raises PermissionDeniedError where the key may not make this call for any tenant."""
        allowed = _ADMIN_METHODS if self.admin else _OPERATOR_METHODS
        if self.own is None and method not in allowed:
            methods = f"{', '.join(allowed[:-1])} and {allowed[-1]}"
            raise PermissionDeniedError(f"{self._kind_of_key} may only {methods}")

    def tenant(self, named: str) -> Tenant:
        """The tenant that a call is about, given its `tenant` field."""
        if self.own:
            if named not in ("", self.own.name):
                raise PermissionDeniedError("tenant: a tenant's key may not name another tenant")
            return self.own
        if named not in self.config.tenants:
            raise InvalidInputError("tenant", f"{self._kind_of_key} must name a configured tenant")
        return self.config.tenants[named]

    @property
    def _kind_of_key(self) -> str:
        return "an admin key" if self.admin else "an operator key"


def identify(config: Config, metadata: Iterable[tuple[str, str | bytes]]) -> Caller:
    """Raises UnauthenticatedError where the config has keys and the call has none of them."""
    if not config.has_keys:
        return Caller(config, config.tenants[DEFAULT_TENANT])
    header = next((value for name, value in metadata if name == "authorization"), "")
    scheme, _, key = str(header).partition(" ")
    if scheme.lower() != "bearer" or not key:
        raise UnauthenticatedError("send the API key as 'authorization: Bearer KEY'")
    # Digests are compared, so the look-up's timing says nothing about a key.
    digest = key_digest(key.strip())
    if tenant := config.tenants_by_digest.get(digest):
        return Caller(config, tenant)
    if digest in config.admin_digests or digest in config.operator_digests:
        return Caller(config, None, admin=digest in config.admin_digests)
    raise UnauthenticatedError("the API key is not known")
