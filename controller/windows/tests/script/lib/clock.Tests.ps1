# The record stores these numbers, so their units must stay.
It 'gives a boot in milliseconds, and the time in seconds' {
    $Fake.Boot = [DateTimeOffset]::FromUnixTimeMilliseconds(1700000000123).LocalDateTime
    Assert-Equal 1700000000123 (Get-BootTime)
    Assert-Equal 10 "$(Get-Epoch)".Length
}
