function New-Process($ExitCode) {
    [pscustomobject] @{ Id = 44; ExitCode = $ExitCode } | Add-Member -PassThru ScriptMethod WaitForExit { $null -ne $this.ExitCode }
}

It 'gives a program its variables, and keeps none of them' {
    function Start-Process { $env:WINPOOL_TEST }
    Assert-Equal 'b=c' (Start-Program @{} 'WINPOOL_TEST=a', 'WINPOOL_TEST=b=c')
    Assert-Equal '' "$env:WINPOOL_TEST"
}

It 'says how a program ended' {
    function Start-Process { New-Process $code }
    foreach ($code in 0, 3) {
        $ended = Invoke-Program -Program a.exe -Log a -Seconds 9
        Assert-Equal @(($code -eq 0), $code) @($ended.Succeeded, $ended.ExitCode)
    }
    Assert-Equal 'ended with code 3' $ended.Failure
}

It 'kills a program that is late or cancelled' {
    function Start-Process { New-Process $null }
    foreach ($limit in @{ Seconds = 0 }, @{ Seconds = 999; IsCancelled = { $true } }) {
        $ended = Invoke-Program -Program a.exe -Log a @limit
        Assert-Equal @($false, $null) @($ended.Succeeded, $ended.ExitCode)
        Assert-Call 'taskkill.exe /T /F /PID 44'
    }
}

It 'stops only the named program, and only one of its own' {
    $Fake.Processes = @{ ProcessId = 1; ExecutablePath = "$Root\a.exe" }, @{ ProcessId = 2; ExecutablePath = 'C:\k\a.exe' }
    Stop-Program 'C:\k\a.exe' 0
    Stop-Program "$Root\a.exe" 0
    Assert-Call 'Stop-Process -Id 1 *'
}

It 'throws with the words of a native program that fails' {
    function reg.exe { $global:LASTEXITCODE = 1; 'Denied.' }
    Assert-Error { Invoke-Native reg.exe 'add' } 'reg.exe add failed: Denied.'
}
