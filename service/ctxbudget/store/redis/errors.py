"""Why a Redis call failed, in words that are safe to log and that say what to check."""

import ssl

from redis.exceptions import AuthenticationError, NoPermissionError, RedisError, ResponseError

# OpenSSL's codes for a certificate that only its strict mode refuses, from "cert info signature and
# signature algorithm mismatch" to "certificate public key has explicit ECC parameters".
_STRICT_CHECKS = range(78, 95)
# How Redis 7.0, and then later versions, word a command that an ACL denies inside a script.
_DENIED_IN_SCRIPT = ("The user executing the script can't", "ACL failure in script")


def describe(error: BaseException) -> str:
    """Say what went wrong without Redis's own words, which may echo a command's arguments."""
    if isinstance(error, AuthenticationError):
        return "authentication failed; check the user and password"
    if isinstance(error, NoPermissionError) or str(error).startswith(_DENIED_IN_SCRIPT):
        return "refused by its ACL; docs/operate.md lists the commands and keys that the user needs"
    if isinstance(error, ResponseError):
        return f"refused with {error.status_code or type(error).__name__}"
    if isinstance(error, TimeoutError):
        return "no answer in time"
    cause = error.__context__
    if isinstance(cause, ssl.SSLCertVerificationError) and cause.verify_code in _STRICT_CHECKS:
        return (
            f"its certificate fails a strict check ({cause.verify_message}); "
            "to accept it, add ssl_strict=false to the Redis URL"
        )
    return str(error) if isinstance(error, RedisError | OSError) else type(error).__name__
